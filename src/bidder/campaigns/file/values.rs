//! Spells a targeted or excluded value as the auction will spell the request's.
//!
//! Spelling a value again leaves it as it is, so stored lists are read like any other.

use crate::bidder::campaigns::rule::{Side, Trait};
use crate::bidder::document::MAX_NAME_BYTES;
use crate::bidder::openrtb::{names, parse_scaled};
use crate::text::spelling::edit_distance;

/// An error says what to write instead.
type Spelt<T> = Result<T, &'static str>;

pub(super) const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// OpenRTB's device types, by word.
const DEVICE_TYPES: &[(&str, &[u32])] = &[
    ("mobile", &[1]),
    ("desktop", &[2]),
    ("computer", &[2]),
    ("pc", &[2]),
    ("tv", &[3, 6, 7]),
    ("ctv", &[3, 6, 7]),
    ("phone", &[4]),
    ("tablet", &[5]),
    ("outdoor", &[8]),
    ("dooh", &[8]),
];

/// The values that `text` stands for: several if it is a range, or a word for a group.
pub(super) fn spell(text: &str, about: Trait, side: Side) -> Spelt<Vec<Box<str>>> {
    let value = match about {
        Trait::DeviceType => return Ok(device_types(text)?.iter().map(|kind| format!("{kind:02}").into()).collect()),
        Trait::Hour => return Ok(hours(text)?.iter().map(|hour| hour.to_string().into()).collect()),
        Trait::Weekday => return Ok(weekdays(text)?.iter().map(|&day| WEEKDAYS[day as usize].into()).collect()),
        Trait::Domain => place(text, side)?,
        Trait::Site => site(text, side)?,
        Trait::Language => language(text)?,
        Trait::Country => {
            names::country(text).ok_or("one ISO 3166 code of two or three letters, such as \"USA\"")?.into()
        }
        Trait::Region => region(single(text)?),
        Trait::Os => names::os(single(text)?).into(),
        Trait::Placement => text.into(),
        _ => single(text)?.into(),
    };
    if value.len() > MAX_NAME_BYTES {
        return Err("a value of at most 255 bytes");
    }
    Ok(vec![if about.matches_case() { value.into() } else { value.to_ascii_lowercase().into() }])
}

/// Why a valid value is probably not what was meant.
pub(super) fn doubt(text: &str, about: Trait, side: Side) -> Option<String> {
    let folded = text.to_ascii_lowercase();
    if [".csv", ".tsv", ".txt", ".xlsx"].iter().any(|ending| folded.ends_with(ending)) {
        return Some("this is read as one value; for the values in a file, write {\"file\": PATH}".into());
    }
    match about {
        Trait::Domain | Trait::Site if side == Side::Exclude && has_path(text) && store_id(text).is_none() => {
            Some("pages cannot be told apart, so the whole domain is excluded".into())
        }
        Trait::Site if is_word(text) => Some("this looks like a name, and requests give a domain or a store id".into()),
        Trait::Region if text.rsplit('-').next()?.len() > 3 => {
            Some("requests name a region by its ISO 3166-2 code, such as \"TX\"; write that".into())
        }
        Trait::Metro if folded.contains(' ') => {
            Some("requests name a metro area by its code, such as 501 for New York; write that".into())
        }
        Trait::Os => {
            let name = names::os(&folded);
            let is_near =
                |family: &&str| (1..=family.len() / 3).contains(&edit_distance(name.as_bytes(), family.as_bytes()));
            let meant = ["android", "ios", "windows", "macos", "linux"].into_iter().find(is_near)?;
            Some(format!("few requests will name this system; did you mean \"{meant}\"?"))
        }
        _ => None,
    }
}

pub(super) fn is_word(text: &str) -> bool {
    text.chars().all(char::is_alphabetic)
}

/// Why valid values, taken together, are probably not what was meant.
pub(super) fn doubt_about_list(values: &[Box<str>], about: Trait) -> Option<String> {
    if about != Trait::Zip {
        return None;
    }
    let numbers = || values.iter().filter(|value| value.bytes().all(|byte| byte.is_ascii_digit()));
    numbers().find(|number| number.len() == 5)?;
    let short = numbers().find(|number| matches!(number.len(), 3 | 4))?;
    Some(format!("{short} is shorter than other codes in the list; if it has lost a zero, write \"{short:0>5}\""))
}

/// Several values typed into one string would match nothing, and so exclude nothing.
fn single(text: &str) -> Spelt<&str> {
    if text.contains(',') { Err("each value in quotes of its own") } else { Ok(text) }
}

/// The host of a domain or a URL, in small letters.
pub(super) fn domain(text: &str) -> Spelt<String> {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    match names::host(text) {
        Some(host) if host.contains('.') && host.split('.').all(is_label) && !text.contains([',', ' ']) => {
            Ok(host.to_ascii_lowercase())
        }
        _ => Err("one domain such as \"shoes.example\", in its xn-- form if not ASCII"),
    }
}

/// A domain on which ads show. Excluding too much is safe, and buying too much is not.
fn place(text: &str, side: Side) -> Spelt<String> {
    let host = domain(text)?;
    match side {
        Side::Target if has_path(text) => Err("the domain alone if all of it is meant; a path cannot be targeted"),
        Side::Target => Ok(host),
        Side::Exclude => Ok(names::without_www(&host).into()),
    }
}

fn has_path(url: &str) -> bool {
    let before_query = url.split(['?', '#']).next().unwrap_or(url);
    let after_scheme = before_query.split_once("//").map_or(before_query, |(_, rest)| rest);
    after_scheme.split_once('/').is_some_and(|(_, path)| !path.trim_matches(['/', '*']).is_empty())
}

/// A domain or a store id. One such as `com.example.app` is spelt the same as either.
fn site(text: &str, side: Side) -> Spelt<String> {
    if let Some(id) = store_id(text) {
        Ok(id.into())
    } else if text.contains('.') {
        place(text, side)
    } else if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        Ok(text.into())
    } else {
        Err("one domain or store id, such as \"news.example\" or \"com.example.app\"")
    }
}

/// The app that a link into Google's or Apple's store leads to.
fn store_id(url: &str) -> Option<&str> {
    let (_, rest) = match names::host(url)? {
        "play.google.com" => url.split_once("?id=").or_else(|| url.split_once("&id="))?,
        "apps.apple.com" | "itunes.apple.com" => url.rsplit_once("/id")?,
        _ => return None,
    };
    rest.split(['&', '?', '#', '/']).next().filter(|id| !id.is_empty())
}

/// A region's code. One such as `US-WA` keeps its country, as `USA-WA`, since Australia has a `WA` too.
fn region(text: &str) -> String {
    match text.split_once('-').and_then(|(country, code)| Some((names::country(country)?, code))) {
        Some((country, code)) => format!("{country}-{code}"),
        None => text.into(),
    }
}

pub(super) fn language(code: &str) -> Spelt<String> {
    if code.len() == 2 && code.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        Ok(code.to_ascii_lowercase())
    } else {
        Err("a two-letter ISO 639 code such as \"en\", without a region")
    }
}

fn whole(text: &str) -> Option<u32> {
    let thousandths = parse_scaled(text.trim(), 3).filter(|thousandths| thousandths % 1000 == 0)?;
    u32::try_from(thousandths / 1000).ok()
}

fn device_types(text: &str) -> Spelt<Vec<u32>> {
    if let Some(number @ 1..=98) = whole(text) {
        return Ok(vec![number]);
    }
    match DEVICE_TYPES.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)) {
        Some((_, numbers)) => Ok(numbers.to_vec()),
        None => Err("\"mobile\", \"phone\", \"tablet\", \"desktop\", \"tv\", \"outdoor\" or a number from 1 to 98"),
    }
}

/// Reads `9`; or `9-16`, which includes hour 16; or the same span by the clock, `09:00-17:00`.
fn hours(text: &str) -> Spelt<Vec<u32>> {
    let hour = |text: &str| whole(text).filter(|hour| *hour < 24);
    let clock = |text: &str| whole(text.trim().strip_suffix(":00")?).filter(|hour| *hour <= 24);
    let (first, last) = split_range(text);
    if let (Some(first), Some(last)) = (hour(first), hour(last)) {
        return Ok(going_round(first, last, 24));
    }
    match (clock(first), clock(last)) {
        (Some(start), Some(end)) if start != end => Ok(going_round(start % 24, (end + 23) % 24, 24)),
        _ => Err("an hour from 0 to 23, or whole hours such as \"09:00-17:00\""),
    }
}

/// Reads `mon`, `Monday` or `mon-fri`. Numbers are refused, since some start the week at Sunday.
fn weekdays(text: &str) -> Spelt<Vec<u32>> {
    let weekday = |name: &str| {
        let name = name.trim().to_ascii_lowercase();
        WEEKDAYS.iter().position(|day| name.len() >= 3 && day.starts_with(&name))
    };
    let (first, last) = split_range(text);
    match (weekday(first), weekday(last)) {
        (Some(first), Some(last)) => Ok(going_round(first as u32, last as u32, 7)),
        _ => Err("a day such as \"mon\", or a range such as \"mon-fri\""),
    }
}

/// The two ends of a range. A lone value is both.
fn split_range(text: &str) -> (&str, &str) {
    text.split_once(['-', '–']).unwrap_or((text, text))
}

/// From `first` to `last` on a dial of `size` numbers, passing zero if need be.
fn going_round(first: u32, last: u32, size: u32) -> Vec<u32> {
    let steps = (last + size - first) % size;
    (0..=steps).map(|step| (first + step) % size).collect()
}
