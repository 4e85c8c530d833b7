//! Finding the end of a JSON object or list, 64 bytes at a time.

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

impl Marks {
    #[inline(always)]
    fn without_first(self, count: usize) -> Self {
        let Self { quotes, backslashes, opening, closing } = self;
        Self {
            quotes: quotes >> count,
            backslashes: backslashes >> count,
            opening: opening >> count,
            closing: closing >> count,
        }
    }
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
    // One if the block before ended in a backslash that escapes this one's first byte.
    let mut starts_escaped = 0;
    // All ones if the block starts inside a string.
    let mut starts_quoted = 0;
    let mut start = 0;
    while start < bytes.len() {
        let marks = if let Some(block) = bytes[start..].first_chunk() {
            mark(block)
        } else if let Some(last) = bytes.last_chunk() {
            mark(last).without_first(start + BLOCK_BYTES - bytes.len())
        } else {
            mark(&padded(bytes))
        };
        let escaped = escaped_bytes(marks.backslashes, &mut starts_escaped);
        // A byte is in a string if an odd number of quotes come before it.
        let quoted = running_parity(marks.quotes & !escaped) ^ starts_quoted;
        starts_quoted = (quoted.cast_signed() >> 63).cast_unsigned();

        let opening = marks.opening & !quoted;
        let mut closing = marks.closing & !quoted;
        let closed = closing.count_ones() as usize;
        // Fewer could not close the value, in whatever order they came.
        if closed >= depth {
            let mut passed = 0;
            while closing != 0 {
                let place = closing.trailing_zeros();
                let opened = (opening & ((1 << place) - 1)).count_ones() as usize;
                passed += 1;
                if passed >= depth + opened {
                    return Some(start + place as usize + 1);
                }
                closing &= closing - 1;
            }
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
fn escaped_bytes(backslashes: u64, carry: &mut u64) -> u64 {
    let mut escaped = std::mem::take(carry);
    let mut remaining = backslashes & !escaped;
    while remaining != 0 {
        let backslash = 1_u64 << remaining.trailing_zeros();
        *carry = backslash >> 63;
        escaped |= backslash << 1;
        remaining &= !(backslash | escaped);
    }
    escaped
}

/// For any processor. It marks eight bytes at a time, in an ordinary register.
mod portable {
    use super::{BLOCK_BYTES, LOWER_CASE, Marks, count_brackets};

    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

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

    use super::{BLOCK_BYTES, LOWER_CASE, Marks, count_brackets};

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
        }
        assert!(closed_in_a_later_block > 0);
    }
}
