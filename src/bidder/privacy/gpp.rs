//! IAB's Global Privacy Platform: a header, and then a section for each law, joined by `~`.

use super::bits::Bits;
use crate::bidder::openrtb::Codes;

/// Calls `visit` with the id and text of each section. `None` if the header is unreadable, or does not fit the rest.
pub(super) fn for_each_section(text: &str, mut visit: impl FnMut(u32, &str)) -> Option<()> {
    const HEADER_TYPE: u64 = 3;
    const VERSION: u64 = 1;
    let mut sections = text.split('~');
    let mut header = Bits::new(sections.next()?)?;
    if header.take(6)? != HEADER_TYPE || header.take(6)? != VERSION {
        return None;
    }
    // Each entry is an id or a run of ids, written as distances from the id before.
    let mut last = 0;
    for _ in 0..header.take(12)? {
        let is_run = header.take(1)? == 1;
        let first = last + fibonacci(&mut header)?;
        last = if is_run { first + fibonacci(&mut header)? } else { first };
        if last > Codes::HIGHEST {
            return None;
        }
        for id in first..=last {
            visit(id, sections.next()?);
        }
    }
    sections.next().is_none().then_some(())
}

/// Reads a number whose bits weigh 1, 2, 3, 5, 8 and so on. It ends at two ones, of which the second weighs nothing.
fn fibonacci(bits: &mut Bits) -> Option<u32> {
    let mut sum = 0;
    let mut follows_one = false;
    for weight in [1, 2, 3, 5, 8, 13, 21, 34, 55, 89] {
        let is_one = bits.take(1)? == 1;
        if is_one && follows_one {
            return Some(sum);
        }
        if is_one {
            sum += weight;
        }
        follows_one = is_one;
    }
    None
}
