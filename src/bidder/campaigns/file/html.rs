//! What a banner's HTML says about itself, so that nobody has to declare it. All markup here is in small letters.

use crate::bidder::openrtb::Codes;

/// The facts in a piece of HTML.
pub(super) struct Html {
    /// Which of the kinds in a request's `btype` it is.
    pub kinds: Codes,
    /// The types of everything it loads, if that is only pictures whose addresses tell their type. Else none.
    pub picture_types: Box<[Box<str>]>,
    /// Whether it loads anything over plain HTTP. Where a click leads is not loaded.
    pub is_insecure: bool,
    pub needs_mraid: bool,
}

impl Html {
    pub fn read(html: &str) -> Self {
        const TEXT: u32 = 1;
        const KINDS: [(&str, u32); 3] = [("<img", 2), ("<script", 3), ("<iframe", 4)];
        // A script may write further tags, so these are looked for anywhere.
        let kinds: Codes = KINDS.iter().filter(|(tag, _)| html.contains(tag)).map(|(_, kind)| *kind).collect();
        let tags = tags(html);
        let is_mraid = |tag: &Tag| tag.attribute("src").is_some_and(|url| file_name(url) == "mraid.js");
        Self {
            kinds: if kinds.is_empty() { kinds.with(TEXT) } else { kinds },
            picture_types: picture_types(html, &tags).unwrap_or_default(),
            // Markup without a tag may be a bare script or address.
            is_insecure: if tags.is_empty() { names_plain_http(html) } else { tags.iter().any(Tag::is_insecure) },
            needs_mraid: tags.iter().any(is_mraid),
        }
    }
}

fn picture_types(html: &str, tags: &[Tag]) -> Option<Box<[Box<str>]>> {
    let mut types = Vec::new();
    for picture in tags.iter().filter(|tag| tag.name == "img") {
        types.push(picture_type(picture.attribute("src")?)?.into());
    }
    let loads_more = html.matches("src").count() > types.len()
        || ["<script", "<object", "<link", "url("].iter().any(|sign| html.contains(sign));
    (!loads_more).then(|| types.into())
}

fn file_name(url: &str) -> &str {
    let path = url.split(['?', '#']).next().unwrap_or(url);
    path.rsplit('/').next().unwrap_or(path)
}

/// The MIME type that the end of a picture's address stands for.
pub(super) fn picture_type(url: &str) -> Option<&'static str> {
    Some(match file_name(url).rsplit('.').next()? {
        "jpg" | "jpeg" => "image/jpeg",
        "png" => "image/png",
        "gif" => "image/gif",
        "webp" => "image/webp",
        _ => return None,
    })
}

/// Whether an address, a script or a style names something to load over plain HTTP.
pub(super) fn names_plain_http(text: &str) -> bool {
    let mut pieces = text.split("http:").peekable();
    while let (Some(before), Some(after)) = (pieces.next(), pieces.peek()) {
        // In a script, a slash may be written `\/`.
        if after.starts_with(['/', '\\']) && !is_only_mentioned(before, after) {
            return true;
        }
    }
    false
}

/// Whether the address between these texts is a namespace, a click's target, or a parameter of another address.
fn is_only_mentioned(before: &str, after: &str) -> bool {
    let outer = before.rsplit(|c: char| c.is_whitespace() || "\"'`()<>[".contains(c)).next().unwrap_or(before);
    let lead = before.trim_end_matches([' ', '"', '\'', '=', '(']);
    let word = lead.rsplit([' ', '\t', '\r', '\n', '>']).next().unwrap_or(lead);
    outer.contains("//") && outer.contains(['?', '&'])
        || word.starts_with("xmlns")
        || word.starts_with("xsi:")
        || after.starts_with("//www.w3.org/")
        || ["window.open", "mraid.open", "location.href", "clicktag"].iter().any(|click| word.ends_with(click))
}

/// An opening tag.
struct Tag<'h> {
    name: &'h str,
    attributes: Vec<(&'h str, &'h str)>,
    /// What stands inside a script or a style.
    code: &'h str,
}

impl<'h> Tag<'h> {
    fn attribute(&self, name: &str) -> Option<&'h str> {
        self.attributes.iter().find(|(known, _)| *known == name).map(|(_, value)| value.trim())
    }

    fn is_insecure(&self) -> bool {
        let is_loaded = |name: &str| match name {
            "href" | "xlink:href" => !matches!(self.name, "a" | "area"),
            "action" | "alt" | "title" | "onclick" => false,
            _ => !name.starts_with("xmlns"),
        };
        names_plain_http(self.code)
            || self.attributes.iter().any(|(name, value)| is_loaded(name) && names_plain_http(value))
    }
}

fn tags(html: &str) -> Vec<Tag<'_>> {
    let mut tags = Vec::new();
    let mut rest = html;
    while let Some((_, after)) = rest.split_once('<') {
        rest = after;
        if rest.starts_with("!--") {
            rest = rest.split_once("-->").map_or("", |(_, after)| after);
        } else if rest.starts_with(|c: char| c.is_ascii_alphabetic()) {
            tags.push(read_tag(&mut rest));
        }
    }
    tags
}

/// Reads from after a tag's `<`.
fn read_tag<'h>(rest: &mut &'h str) -> Tag<'h> {
    let ends_name = |c: char| c.is_whitespace() || matches!(c, '/' | '>' | '=');
    let mut tag = Tag { name: take_until(rest, ends_name), attributes: Vec::new(), code: "" };
    loop {
        *rest = rest.trim_start_matches(|c: char| c != '>' && ends_name(c));
        if rest.is_empty() || rest.starts_with('>') {
            break;
        }
        let name = take_until(rest, ends_name);
        if let Some(value) = rest.trim_start().strip_prefix('=') {
            *rest = value.trim_start();
            tag.attributes.push((name, read_value(rest)));
        }
    }
    if matches!(tag.name, "script" | "style") {
        let closing = if tag.name == "script" { "</script" } else { "</style" };
        let (code, after) = rest.split_once(closing).unwrap_or((rest, ""));
        tag.code = code;
        *rest = after;
    }
    tag
}

fn read_value<'h>(rest: &mut &'h str) -> &'h str {
    let Some(quoted) = rest.strip_prefix(['"', '\'']) else {
        return take_until(rest, |c| c.is_whitespace() || c == '>');
    };
    let (value, after) = quoted.split_once(&rest[..1]).unwrap_or((quoted, ""));
    *rest = after;
    value
}

fn take_until<'h>(rest: &mut &'h str, is_end: impl Fn(char) -> bool) -> &'h str {
    let (taken, after) = rest.split_at(rest.find(is_end).unwrap_or(rest.len()));
    *rest = after;
    taken
}
