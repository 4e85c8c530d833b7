//! The bulk of encoding URL-safe Base64, with vector instructions where the processor has them.

/// Spells as many whole groups at the front of `bytes` as suits the processor, which may be none, and counts them.
pub(crate) fn spell_leading_groups(bytes: &[u8], digits: &mut [u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("ssse3") {
        // SAFETY: the line above found the instructions that the function is compiled to use.
        return unsafe { x86::spell_leading_groups(bytes, digits) };
    }
    let _ = (bytes, digits);
    0
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    const GROUPS_PER_VECTOR: usize = 4;

    #[target_feature(enable = "ssse3")]
    pub fn spell_leading_groups(mut bytes: &[u8], mut digits: &mut [u8]) -> usize {
        let mut groups = 0;
        while let (Some(input), Some((output, later_digits))) =
            (bytes.first_chunk::<16>(), digits.split_first_chunk_mut::<16>())
        {
            // SAFETY: the load reads the sixteen bytes of `input`, and needs no alignment.
            let vector = unsafe { _mm_loadu_si128(input.as_ptr().cast()) };
            // SAFETY: the store writes the sixteen bytes of `output`, and needs no alignment.
            unsafe { _mm_storeu_si128(output.as_mut_ptr().cast(), spell(split_into_sixes(vector))) };
            bytes = &bytes[3 * GROUPS_PER_VECTOR..];
            digits = later_digits;
            groups += GROUPS_PER_VECTOR;
        }
        groups
    }

    /// Gives each six bits of the first twelve bytes a byte of their own.
    #[target_feature(enable = "ssse3")]
    fn split_into_sixes(bytes: __m128i) -> __m128i {
        // Each group of three bytes becomes one number of 32 bits, with its first byte highest.
        let groups = _mm_shuffle_epi8(bytes, _mm_setr_epi8(2, 1, 0, -1, 5, 4, 3, -1, 8, 7, 6, -1, 11, 10, 9, -1));
        let first = _mm_srli_epi32::<18>(groups);
        let second = _mm_and_si128(_mm_srli_epi32::<4>(groups), _mm_set1_epi32(63 << 8));
        let third = _mm_and_si128(_mm_slli_epi32::<10>(groups), _mm_set1_epi32(63 << 16));
        let fourth = _mm_and_si128(_mm_slli_epi32::<24>(groups), _mm_set1_epi32(63 << 24));
        _mm_or_si128(_mm_or_si128(first, second), _mm_or_si128(third, fourth))
    }

    /// The alphabet is a few runs of ASCII. A value's run is numbered, and a table has how far that run is shifted.
    #[target_feature(enable = "ssse3")]
    fn spell(values: __m128i) -> __m128i {
        const CAPITAL: i8 = b'A' as i8;
        const SMALL: i8 = b'a' as i8 - 26;
        const DIGIT: i8 = b'0' as i8 - 52;
        const DASH: i8 = b'-' as i8 - 62;
        const UNDERSCORE: i8 = b'_' as i8 - 63;
        #[rustfmt::skip]
        let shifts = _mm_setr_epi8(
            CAPITAL, SMALL, DIGIT, DIGIT, DIGIT, DIGIT, DIGIT, DIGIT, DIGIT, DIGIT, DIGIT, DIGIT, DASH, UNDERSCORE, 0, 0,
        );
        // Capitals get 0 and small letters 1. Each later value has a number of its own. A true comparison is -1.
        let past_letters = _mm_subs_epu8(values, _mm_set1_epi8(51));
        let runs = _mm_sub_epi8(past_letters, _mm_cmpgt_epi8(values, _mm_set1_epi8(25)));
        _mm_add_epi8(values, _mm_shuffle_epi8(shifts, runs))
    }
}
