//! Patterns such as `/users/{id}`, and the paths that they match.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::sys::lock;

/// Each distinct pattern is kept for the life of the process, like its metrics. A request can then point to its
/// pattern with no reference count, which every thread would write.
static PATTERNS: Mutex<BTreeMap<String, &'static Pattern>> = Mutex::new(BTreeMap::new());

pub(super) struct Pattern {
    text: String,
    segments: Vec<Segment>,
    has_parameters: bool,
}

enum Segment {
    Literal(String),
    Parameter { name: String },
}

impl Pattern {
    /// # Panics
    /// If the pattern is malformed.
    pub(super) fn parse(text: &str) -> &'static Self {
        assert!(text.starts_with('/'), "the route {text} must start with a slash");
        let mut segments = Vec::new();
        for part in split(text) {
            let Some(segment) = Segment::parse(part) else {
                panic!("in the route {text}, each segment must be plain text or one whole {{name}}");
            };
            segments.push(segment);
        }
        let has_parameters = segments.iter().any(|segment| segment.literal().is_none());
        let pattern = Self { text: text.to_owned(), segments, has_parameters };
        lock(&PATTERNS).entry(text.to_owned()).or_insert_with(|| Box::leak(Box::new(pattern)))
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn matches(&self, path: &[u8]) -> bool {
        if !self.has_parameters {
            return self.text.as_bytes() == path;
        }
        let mut parts = path.split(|byte| *byte == b'/');
        for segment in &self.segments {
            let fits = match (segment, parts.next()) {
                (Segment::Literal(literal), Some(part)) => literal.as_bytes() == part,
                (Segment::Parameter { .. }, Some(part)) => !part.is_empty(),
                (_, None) => false,
            };
            if !fits {
                return false;
            }
        }
        parts.next().is_none()
    }

    /// The segment of `path` that `{wanted}` matches, still encoded.
    pub(super) fn parameter<'a>(&self, wanted: &str, path: &'a str) -> Option<&'a str> {
        let is_wanted = |segment: &Segment| matches!(segment, Segment::Parameter { name } if name == wanted);
        split(path).nth(self.segments.iter().position(is_wanted)?)
    }

    /// Whether both match the same paths, whatever their parameters are called.
    pub(super) fn is_equivalent(&self, other: &Self) -> bool {
        self.segments.iter().map(Segment::literal).eq(other.segments.iter().map(Segment::literal))
    }

    /// Sorts patterns so that, of two that match one path, the one with the earlier literal comes first.
    pub(super) fn precedence(&self) -> Vec<bool> {
        self.segments.iter().map(|segment| segment.literal().is_none()).collect()
    }
}

impl Segment {
    fn parse(part: &str) -> Option<Self> {
        let is_plain = |text: &str| !text.contains(['{', '}', '*', '?', '#']);
        match part.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) if is_plain(name) && !name.is_empty() => Some(Self::Parameter { name: name.to_owned() }),
            None if is_plain(part) => Some(Self::Literal(part.to_owned())),
            _ => None,
        }
    }

    fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(text),
            Self::Parameter { .. } => None,
        }
    }
}

/// For strings this short, a set of one character is quicker than a search for a `char`.
fn split(path: &str) -> impl Iterator<Item = &str> {
    path.split(['/'])
}
