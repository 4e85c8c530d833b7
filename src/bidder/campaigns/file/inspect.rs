//! What markup says about itself, so that nobody has to declare it. All markup here is in lower case.

use crate::bidder::openrtb::names;

/// The facts in a VAST document. Zero means that it does not say.
pub(super) struct Vast<'a> {
    pub protocol: u32,
    pub seconds: u32,
    pub is_overlay: bool,
    pub files: Vec<MediaFile<'a>>,
}

pub(super) struct MediaFile<'a> {
    pub mime: &'a str,
    pub bitrate: u32,
    pub size: (u32, u32),
    pub is_streamed: bool,
}

impl<'a> Vast<'a> {
    pub fn read(xml: &'a str) -> Self {
        let has = |name| tags(xml, name).next().is_some();
        let durations = xml.split("<duration>").skip(1).filter_map(|rest| seconds(rest.split('<').next()?));
        Self {
            protocol: inline_and_wrapper_codes(xml).map_or(0, |codes| codes[usize::from(has("<wrapper"))]),
            seconds: durations.max().unwrap_or(0),
            is_overlay: has("<nonlinear") && !has("<linear"),
            // A file that needs a framework is not one that any player of its type can play.
            files: tags(xml, "<mediafile").filter(|tag| !tag.contains("vpaid")).filter_map(MediaFile::read).collect(),
        }
    }
}

impl<'a> MediaFile<'a> {
    fn read(tag: &'a str) -> Option<Self> {
        let number = |name| attribute(tag, name).and_then(|digits| digits.parse().ok()).unwrap_or(0);
        Some(Self {
            mime: names::mime(attribute(tag, "type")?),
            bitrate: number("bitrate"),
            size: (number("width"), number("height")),
            is_streamed: attribute(tag, "delivery") == Some("streaming"),
        })
    }
}

/// OpenRTB's two numbers for the document's version.
fn inline_and_wrapper_codes(xml: &str) -> Option<[u32; 2]> {
    let Some(root) = tags(xml, "<vast").next() else { return xml.contains("<daast").then_some([9, 10]) };
    Some(match attribute(root, "version")?.trim_end_matches(".0") {
        "1" => [1, 4],
        "2" => [2, 5],
        "3" => [3, 6],
        "4" => [7, 8],
        "4.1" => [11, 12],
        "4.2" => [13, 14],
        _ => return None,
    })
}

/// A time such as `00:00:14.9`, rounded up.
fn seconds(clock: &str) -> Option<u32> {
    let total = clock.trim().split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?;
    Some(total.ceil() as u32)
}

/// The types of everything that `html` loads, if that is only pictures whose addresses tell their type. Else none.
pub(super) fn picture_types(html: &str) -> Box<[Box<str>]> {
    let types = tags(html, "<img").map(|tag| picture_type(attribute(tag, "src")?).map(Box::from));
    let loads_more = |pictures| {
        html.matches("src").count() > pictures
            || ["<script", "<object", "<link", "url("].iter().any(|it| html.contains(it))
    };
    types.collect::<Option<Box<[_]>>>().filter(|types| !loads_more(types.len())).unwrap_or_default()
}

/// The MIME type that the end of a picture's address stands for.
pub(super) fn picture_type(url: &str) -> Option<&'static str> {
    Some(match url.split(['?', '#']).next()?.rsplit('.').next()? {
        "jpg" | "jpeg" => "image/jpeg",
        "png" => "image/png",
        "gif" => "image/gif",
        "webp" => "image/webp",
        _ => return None,
    })
}

/// The attributes of each tag that starts with `opening`, as one text.
fn tags<'a>(markup: &'a str, opening: &'static str) -> impl Iterator<Item = &'a str> {
    let rests = markup.split(opening).skip(1).filter(|rest| rest.starts_with([' ', '\t', '\r', '\n', '>']));
    rests.filter_map(|rest| rest.split('>').next())
}

fn attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    let words = tag.match_indices(name).filter(|(at, _)| tag[..*at].ends_with(char::is_whitespace));
    let value = words.filter_map(|(at, _)| tag[at + name.len()..].trim_start().strip_prefix('=')).next()?.trim_start();
    match value.strip_prefix(['"', '\'']) {
        Some(quoted) => quoted.split(&value[..1]).next(),
        None => value.split_whitespace().next(),
    }
}
