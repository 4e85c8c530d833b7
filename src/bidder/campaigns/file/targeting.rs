//! Reads `target` and `exclude`, spelling each value as the auction will spell the request's.

use super::node::Node;
use crate::bidder::campaigns::index::{Term, Trait, two_digits};
use crate::bidder::openrtb::names;

const KEYS: &[&str] = &["country", "domain", "bundle", "devicetype", "os", "language", "hour", "segment"];
const TRAITS: [Trait; KEYS.len()] = {
    use Trait::*;
    [Country, Domain, Bundle, DeviceType, Os, Language, Hour, Segment]
};

pub(super) fn read(node: Node, wanted: bool, terms: &mut Vec<Term>) -> Option<()> {
    let object = node.object(KEYS)?;
    for (key, about) in KEYS.iter().zip(TRAITS) {
        let Some(list) = object.get(key) else { continue };
        let items = if wanted { list.some_items("add a value, or remove the key to allow any") } else { list.items() };
        terms
            .extend(items.into_iter().filter_map(|item| Some(Term { about, wanted, value: read_value(item, about)? })));
    }
    Some(())
}

fn read_value(node: Node, about: Trait) -> Option<Box<[u8]>> {
    let text = match about {
        Trait::DeviceType => return Some(two_digits(node.whole(1..=98)?).into()),
        Trait::Hour => return Some(two_digits(node.whole(0..=23)?).into()),
        Trait::Domain => read_domain(node)?,
        Trait::Language => read_language(node)?,
        Trait::Country => {
            let country = names::country(&node.name()?);
            country.or_else(|| node.expected("one ISO 3166 code of two or three letters, such as \"USA\""))?.into()
        }
        Trait::Os => names::os(&read_single(node)?).into(),
        _ => read_single(node)?,
    };
    Some(text.into_boxed_bytes())
}

/// Several values typed into one string would match nothing, and so exclude nothing.
fn read_single(node: Node) -> Option<Box<str>> {
    Some(node.name()?).filter(|name| !name.contains(',')).or_else(|| node.expected("each value in quotes of its own"))
}

pub(super) fn read_domain(node: Node) -> Option<Box<str>> {
    let name = node.name()?;
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    let host = names::host(&name).filter(|host| host.contains('.') && host.split('.').all(is_label));
    let host = host.filter(|_| !name.contains([',', ' ']));
    let host = host.or_else(|| node.expected("one domain such as \"shoes.example\", in its xn-- form if not ASCII"))?;
    Some(host.to_ascii_lowercase().into())
}

pub(super) fn read_language(node: Node) -> Option<Box<str>> {
    let code = node.name()?;
    if code.len() == 2 && code.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Some(code.to_ascii_lowercase().into());
    }
    node.expected("a two-letter ISO 639 code such as \"en\", without a region")
}
