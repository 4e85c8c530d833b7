//! A place in some bytes, and the steps from it that a reader of JSON takes most often.
//!
//! A byte is *plain* if it stands for itself in an ASCII string. Quotes, backslashes, control characters and bytes
//! above 127 do not.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::slice;

/// How many bytes are searched for the end of a string at once.
const WINDOW_BYTES: usize = 16;

/// Splits `bytes` before the first that is not plain.
#[inline(always)]
pub fn split_plain(bytes: &[u8]) -> (&str, &[u8]) {
    let mut cursor = Cursor::new(bytes);
    let plain = cursor.take_plain();
    (plain, cursor.rest())
}

/// The bytes of a slice that are still to be read. A step moves one pointer, where a slice has a length to change too.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    /// Within the slice, and never past `end`.
    next: NonNull<u8>,
    end: NonNull<u8>,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let next = NonNull::from(bytes).cast::<u8>();
        // SAFETY: a pointer may go to the end of its slice.
        Self { next, end: unsafe { next.add(bytes.len()) }, bytes: PhantomData }
    }

    /// The bytes from here on.
    #[inline(always)]
    pub fn rest(self) -> &'a [u8] {
        // SAFETY: `next` and `end` are in order, and within a slice that is borrowed for `'a`.
        unsafe { slice::from_raw_parts(self.next.as_ptr(), self.end.offset_from_unsigned(self.next)) }
    }

    /// The next byte.
    #[inline(always)]
    pub fn peek(self) -> Option<u8> {
        // SAFETY: `next` is short of `end`, so it points at a byte of the slice.
        (self.next != self.end).then(|| unsafe { self.next.read() })
    }

    /// The next `N` bytes, if there are as many.
    #[inline(always)]
    pub fn window<const N: usize>(self) -> Option<&'a [u8; N]> {
        self.rest().first_chunk()
    }

    /// Passes over `count` bytes, or as many as are left.
    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        // SAFETY: the count is no more than are left.
        unsafe { self.advance_unchecked(count.min(self.rest().len())) }
    }

    /// # Safety
    ///
    /// At least `count` bytes must be left.
    #[inline(always)]
    unsafe fn advance_unchecked(&mut self, count: usize) {
        // SAFETY: by the caller's word, the sum is no further than `end`.
        self.next = unsafe { self.next.add(count) };
    }

    /// Takes the next byte if `is_wanted` says so.
    #[inline(always)]
    pub fn take_if(&mut self, is_wanted: impl FnOnce(u8) -> bool) -> Option<u8> {
        let byte = self.peek().filter(|byte| is_wanted(*byte))?;
        // SAFETY: `peek` found a byte.
        unsafe { self.advance_unchecked(1) };
        Some(byte)
    }

    /// Takes `byte` if it comes next.
    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> bool {
        self.take_if(|next| next == byte).is_some()
    }

    /// Takes `bytes` if all of them come next.
    #[inline(always)]
    pub fn take_all<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let are_next = self.window() == Some(bytes);
        if are_next {
            // SAFETY: the window held as many.
            unsafe { self.advance_unchecked(N) };
        }
        are_next
    }

    /// Takes the bytes before the first that is not plain.
    #[inline(always)]
    pub fn take_plain(&mut self) -> &'a str {
        let start = self.next;
        // Most strings end in the first window, and need not pay for setting up a loop.
        if !self.pass_plain_window() {
            while !self.pass_plain_window() {}
        }
        // SAFETY: `next` has only moved on from `start`, and only over plain bytes, which are ASCII and so UTF-8.
        unsafe {
            str::from_utf8_unchecked(slice::from_raw_parts(start.as_ptr(), self.next.offset_from_unsigned(start)))
        }
    }

    /// Passes over plain bytes, at most a window of them. True if no more follow.
    #[inline(always)]
    fn pass_plain_window(&mut self) -> bool {
        let Some(window) = self.window() else {
            while self.take_if(is_plain).is_some() {}
            return true;
        };
        let stops = stops(window);
        if stops == 0 {
            // SAFETY: the window held as many.
            unsafe { self.advance_unchecked(WINDOW_BYTES) };
            return false;
        }
        // SAFETY: the lowest of sixteen bits stands for a byte of the window.
        unsafe { self.advance_unchecked(stops.trailing_zeros() as usize) };
        true
    }

    /// Takes `lead`, a key of up to fifteen small letters and underscores, and `":`, if that is what comes next.
    ///
    /// A vector search would find the key's end in fewer steps, but all that follows would wait for its answer. Here
    /// each length is a branch, which the processor guesses and runs ahead of. The lengths are written out, since the
    /// compiler then joins each one straight to the part of the caller's `match` that has the keys of that length.
    #[inline(always)]
    pub fn take_short_key(&mut self, lead: &[u8; 2]) -> Option<&'a str> {
        let [first, second, key @ ..] = self.window::<19>()?;
        // The comparison is signed, which leaves out the bytes above 127. It lets in only plain ones.
        let is_letter = |place: usize| key[place].cast_signed() >= b'_'.cast_signed();
        if [*first, *second] != *lead || !is_letter(0) {
            return None;
        }
        macro_rules! try_lengths {
            ($($length:literal)*) => {$(
                if !is_letter($length) {
                    if !key[$length..].starts_with(b"\":") {
                        return None;
                    }
                    // SAFETY: the lead, the key, the quote and the colon were all in the window.
                    unsafe { self.advance_unchecked(2 + $length + 2) };
                    // SAFETY: each byte before this one was a letter, which is ASCII and so UTF-8.
                    return Some(unsafe { str::from_utf8_unchecked(&key[..$length]) });
                }
            )*};
        }
        try_lengths!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        None
    }
}

#[inline(always)]
fn is_plain(byte: u8) -> bool {
    matches!(byte, b' '..=0x7f) && !matches!(byte, b'"' | b'\\')
}

/// Zero if every byte is plain. Otherwise its lowest bit that is set tells the place of the first that is not.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn portable_stops(window: &[u8; WINDOW_BYTES]) -> u16 {
    window.iter().position(|byte| !is_plain(*byte)).map_or(0, |place| 1 << place)
}

#[cfg(not(target_arch = "x86_64"))]
use portable_stops as stops;

/// Uses SSE2, which every x86-64 has, so that it can be inlined.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn stops(window: &[u8; WINDOW_BYTES]) -> u16 {
    use std::arch::x86_64::*;

    // SAFETY: SSE2 is part of x86-64. The load reads the window's sixteen bytes, and needs no alignment.
    unsafe {
        let bytes = _mm_loadu_si128(window.as_ptr().cast());
        let backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'\\' as i8));
        // Flipping one bit swaps the quote with the space, which puts it next to the control characters. The
        // subtraction is signed, so it leaves all of those negative, and the bytes above 127 too.
        let swapped = _mm_xor_si128(bytes, _mm_set1_epi8((b'"' ^ b' ') as i8));
        let others = _mm_subs_epi8(swapped, _mm_set1_epi8(b' ' as i8 + 1));
        _mm_movemask_epi8(_mm_or_si128(backslashes, others)) as u16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_and_portable_searches_stop_at_the_same_bytes_in_every_place() {
        for byte in 0..=u8::MAX {
            let is_stop = !(32..128).contains(&byte) || br#""\"#.contains(&byte);
            for length in 1..=3 * WINDOW_BYTES {
                for place in 0..length {
                    let mut bytes = vec![b'a'; length];
                    bytes[place] = byte;
                    let (plain, rest) = split_plain(&bytes);
                    assert_eq!((plain.as_bytes(), rest), bytes.split_at(if is_stop { place } else { length }));
                    if let Some(window) = bytes.first_chunk() {
                        assert_eq!(stops(window), portable_stops(window));
                    }
                }
            }
        }
    }

    #[test]
    fn a_short_key_is_taken_whole_and_only_if_it_is_plain() {
        for byte in 0..=u8::MAX {
            for length in 1..20 {
                for place in 0..length {
                    let mut key = vec![b'k'; length];
                    key[place] = byte;
                    let bytes = [b",\"", &key[..], b"\":", &[b'1'; 20]].concat();
                    let mut cursor = Cursor::new(&bytes);
                    let taken = cursor.take_short_key(b",\"").map(str::as_bytes);
                    assert_eq!(taken, (length < 16 && (b'_'..128).contains(&byte)).then_some(&key[..]));
                    assert_eq!(cursor.rest().len(), if taken.is_some() { 20 } else { bytes.len() });
                }
            }
        }
    }

    #[test]
    fn no_step_goes_past_the_end() {
        let bytes = br#","a_long_enough_k":1"#;
        for length in 0..bytes.len() - 1 {
            let mut cursor = Cursor::new(&bytes[..length]);
            assert_eq!(cursor.take_short_key(b",\""), None);
            assert!(!cursor.take_all(bytes));
            cursor.advance(usize::MAX);
            assert_eq!(cursor.take_if(|_| true), None);
            assert_eq!(cursor.take_plain(), "");
            assert_eq!(cursor.rest(), b"");
        }
    }
}
