//! The two searches that reading JSON spends its time in, with vector instructions where the processor has them.
//!
//! The searches are written once. Only the step that turns bytes into bits has a vector and a portable form.

/// Splits `bytes` before the first that cannot stand for itself in an ASCII string: a quote, a backslash, a control
/// character, or one above 127.
#[inline(always)]
pub fn split_plain(bytes: &[u8]) -> (&str, &[u8]) {
    #[cfg(target_arch = "x86_64")]
    let length = x86::plain_length(bytes);
    #[cfg(not(target_arch = "x86_64"))]
    let length = portable::plain_length(bytes);
    // SAFETY: both functions count leading bytes of `bytes`, so `length` is within it.
    let (plain, rest) = unsafe { bytes.split_at_unchecked(length) };
    debug_assert!(plain.is_ascii());
    // SAFETY: they count only bytes below 128, and ASCII is UTF-8.
    (unsafe { str::from_utf8_unchecked(plain) }, rest)
}

/// The length of the JSON object or list that `bytes` starts with, or `None` if it never closes.
///
/// It only counts the brackets that are outside strings, so it checks nothing about what lies between them.
#[inline]
pub fn nested_length(bytes: &[u8]) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if x86::has_wide_vectors() {
        // SAFETY: the line above found every instruction that the function is compiled to use.
        return unsafe { x86::nested_length(bytes) };
    }
    portable::nested_length(bytes)
}

const BLOCK_BYTES: usize = 64;

/// Where a block has each kind of byte. The lowest bit stands for the first byte.
struct Marks {
    quotes: u64,
    backslashes: u64,
    /// `{` and `[`, which differ only in the bit [`LOWER_CASE`].
    opening: u64,
    closing: u64,
}

const LOWER_CASE: u8 = 0x20;

/// [`nested_length`], given a way to mark a block, and a way to set each bit to the parity of the bits up to it.
#[inline(always)]
fn count_brackets(
    bytes: &[u8],
    mark: impl Fn(&[u8; BLOCK_BYTES]) -> Marks,
    running_parity: impl Fn(u64) -> u64,
) -> Option<usize> {
    let mut depth = 0;
    let mut starts_escaped = false;
    // All ones if the block starts inside a string.
    let mut starts_quoted = 0;
    let mut start = 0;
    while start < bytes.len() {
        let marks = match bytes[start..].first_chunk() {
            Some(block) => mark(block),
            None => mark(&padded(&bytes[start..])),
        };
        let escaped = escaped_bytes(marks.backslashes, &mut starts_escaped);
        // A byte is in a string if an odd number of quotes come before it.
        let quoted = running_parity(marks.quotes & !escaped) ^ starts_quoted;
        starts_quoted = (quoted.cast_signed() >> 63).cast_unsigned();

        let opening = marks.opening & !quoted;
        let mut closing = marks.closing & !quoted;
        let mut closed = 0;
        if (closing.count_ones() as usize) < depth {
            // Too few to close the value, in whatever order they come.
            closed = closing.count_ones() as usize;
            closing = 0;
        }
        while closing != 0 {
            let place = closing.trailing_zeros();
            let opened = (opening & ((1 << place) - 1)).count_ones() as usize;
            closed += 1;
            if closed >= depth + opened {
                return Some(start + place as usize + 1);
            }
            closing &= closing - 1;
        }
        depth = depth + opening.count_ones() as usize - closed;
        start += BLOCK_BYTES;
    }
    None
}

fn padded(tail: &[u8]) -> [u8; BLOCK_BYTES] {
    let mut block = [b' '; BLOCK_BYTES];
    block[..tail.len()].copy_from_slice(tail);
    block
}

/// The bytes that follow a backslash which is not itself escaped. `carry` takes that fact from block to block.
#[inline(always)]
fn escaped_bytes(backslashes: u64, carry: &mut bool) -> u64 {
    let mut escaped = u64::from(std::mem::take(carry));
    let mut remaining = backslashes & !escaped;
    while remaining != 0 {
        let backslash = 1 << remaining.trailing_zeros();
        *carry = backslash == 1 << 63;
        escaped |= backslash << 1;
        remaining &= !(backslash | escaped);
    }
    escaped
}

/// For any processor. It marks eight bytes at a time, in an ordinary register.
mod portable {
    use super::{BLOCK_BYTES, LOWER_CASE, Marks, count_brackets};

    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

    pub fn plain_length(bytes: &[u8]) -> usize {
        bytes.iter().take_while(|byte| matches!(byte, b' '..=0x7f) && !matches!(byte, b'"' | b'\\')).count()
    }

    #[inline(never)]
    pub fn nested_length(bytes: &[u8]) -> Option<usize> {
        count_brackets(bytes, mark, running_parity)
    }

    fn mark(block: &[u8; BLOCK_BYTES]) -> Marks {
        let mut marks = Marks { quotes: 0, backslashes: 0, opening: 0, closing: 0 };
        for (number, bytes) in block.as_chunks().0.iter().enumerate() {
            let word = u64::from_le_bytes(*bytes);
            let folded = word | (EACH_BYTE * u64::from(LOWER_CASE));
            marks.quotes |= places_of(b'"', word) << (8 * number);
            marks.backslashes |= places_of(b'\\', word) << (8 * number);
            marks.opening |= places_of(b'{', folded) << (8 * number);
            marks.closing |= places_of(b'}', folded) << (8 * number);
        }
        marks
    }

    /// Eight bits, set where `word` has `byte`.
    fn places_of(byte: u8, word: u64) -> u64 {
        const LOW_BITS: u64 = EACH_BYTE * 0x7f;
        let difference = word ^ (EACH_BYTE * u64::from(byte));
        // Adding carries into the top bit of each byte that has a low bit set, so only a zero byte is left without.
        let zeros = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
        // The product gathers the eight top bits in its highest byte.
        (zeros >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
    }

    fn running_parity(mut bits: u64) -> u64 {
        for distance in [1, 2, 4, 8, 16, 32] {
            bits ^= bits << distance;
        }
        bits
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::sync::LazyLock;

    use super::{BLOCK_BYTES, LOWER_CASE, Marks, count_brackets, portable};

    /// Uses SSE2, which every x86-64 has, so that it can be inlined. Most strings end within its sixteen bytes.
    #[inline(always)]
    pub fn plain_length(bytes: &[u8]) -> usize {
        let mut length = 0;
        while length + 16 <= bytes.len() {
            // SAFETY: SSE2 is part of x86-64. The load needs no alignment, and the loop's condition keeps its sixteen
            // bytes within `bytes`.
            let stops = unsafe {
                let vector = _mm_loadu_si128(bytes.as_ptr().add(length).cast());
                let quotes = _mm_cmpeq_epi8(vector, _mm_set1_epi8(b'"' as i8));
                let backslashes = _mm_cmpeq_epi8(vector, _mm_set1_epi8(b'\\' as i8));
                // The comparison is signed, so bytes above 127 count as less than a space too.
                let unprintable = _mm_cmplt_epi8(vector, _mm_set1_epi8(b' ' as i8));
                _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, backslashes), unprintable))
            };
            if stops != 0 {
                return length + stops.trailing_zeros() as usize;
            }
            length += 16;
        }
        length + portable::plain_length(&bytes[length..])
    }

    /// Whether [`nested_length`] can run, as it can on processors made since about 2013.
    #[inline]
    pub fn has_wide_vectors() -> bool {
        static FOUND: LazyLock<bool> = LazyLock::new(|| {
            is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("pclmulqdq")
                && is_x86_feature_detected!("popcnt")
        });
        *FOUND
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,pclmulqdq,popcnt")]
    pub fn nested_length(bytes: &[u8]) -> Option<usize> {
        count_brackets(bytes, |block| mark(block), |bits| running_parity(bits))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn mark(block: &[u8; BLOCK_BYTES]) -> Marks {
        // SAFETY: each load reads one half of the block's 64 bytes, and needs no alignment.
        let halves =
            unsafe { [_mm256_loadu_si256(block.as_ptr().cast()), _mm256_loadu_si256(block[32..].as_ptr().cast())] };
        let lower_case = _mm256_set1_epi8(LOWER_CASE as i8);
        let folded = [_mm256_or_si256(halves[0], lower_case), _mm256_or_si256(halves[1], lower_case)];
        Marks {
            quotes: places_of(b'"', halves),
            backslashes: places_of(b'\\', halves),
            opening: places_of(b'{', folded),
            closing: places_of(b'}', folded),
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn places_of(byte: u8, [first, second]: [__m256i; 2]) -> u64 {
        let wanted = _mm256_set1_epi8(byte as i8);
        let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(first, wanted)).cast_unsigned();
        let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(second, wanted)).cast_unsigned();
        u64::from(high) << 32 | u64::from(low)
    }

    /// Multiplying by all ones, without carries, adds up the bits below each place.
    #[inline]
    #[target_feature(enable = "pclmulqdq")]
    fn running_parity(bits: u64) -> u64 {
        let product = _mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(bits.cast_signed()), _mm_set1_epi8(-1));
        _mm_cvtsi128_si64(product).cast_unsigned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What [`nested_length`] means, a byte at a time.
    fn slow_nested_length(bytes: &[u8]) -> Option<usize> {
        let mut depth = 0;
        let mut is_quoted = false;
        let mut is_escaped = false;
        for (place, byte) in bytes.iter().enumerate() {
            match byte {
                b'"' if !is_escaped => is_quoted = !is_quoted,
                b'{' | b'[' if !is_quoted => depth += 1,
                b'}' | b']' if !is_quoted => depth -= 1,
                _ => {}
            }
            if depth == 0 {
                return Some(place + 1);
            }
            is_escaped = *byte == b'\\' && !is_escaped;
        }
        None
    }

    #[test]
    fn the_vector_and_portable_searches_agree_with_a_plain_loop_on_hostile_bytes() {
        let setting = |name, default| std::env::var(name).map_or(default, |number| number.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(setting("BIDLOOP_FUZZ_SEED", 1));
        let mut closed_in_a_later_block = 0;
        for _ in 0..setting("BIDLOOP_FUZZ_ROUNDS", 10_000) {
            let mut bytes = vec![b'['; random.usize(1..6)];
            let rarity = random.u8(1..40);
            for _ in 0..random.usize(..300) {
                bytes.push(match random.u8(..rarity) {
                    0 => random.choice(*br#"""\\{[]}}"#).unwrap(),
                    1 => random.u8(..),
                    _ => b'a',
                });
            }
            let length = slow_nested_length(&bytes);
            assert_eq!(nested_length(&bytes), length, "{}", bytes.escape_ascii());
            assert_eq!(portable::nested_length(&bytes), length, "{}", bytes.escape_ascii());
            closed_in_a_later_block += usize::from(length > Some(BLOCK_BYTES));

            let text = &bytes[random.usize(..bytes.len())..];
            let stop = text.iter().position(|byte| *byte < 32 || *byte > 127 || br#""\"#.contains(byte));
            assert_eq!(split_plain(text).0.len(), stop.unwrap_or(text.len()));
            assert_eq!(portable::plain_length(text), stop.unwrap_or(text.len()));
        }
        assert!(closed_in_a_later_block > 0);
    }
}
