//! Markup, escaped once at load for the inside of a JSON string, with blanks for what differs from bid to bid.

pub(super) const BID_ID: &str = "{{bid_id}}";
pub(super) const BILL_URL: &str = "{{bill_url}}";
pub(crate) const CLICK_ID: &str = "{{click_id}}";
pub(super) const CLICK_URL: &str = "{{click_url}}";
pub(super) const PLACEHOLDERS: [&str; 4] = [BID_ID, BILL_URL, CLICK_ID, CLICK_URL];

/// The language that markup is written in, which decides how an `&` must be spelt at each place in it.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Html,
    Xml,
    Json,
}

/// What goes into a blank. Bid ids, tokens and the base URL hold nothing that any syntax treats specially, so the bill
/// URL's one `&` is all there is to escape.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Blank {
    BidId,
    BillUrl {
        ampersand: &'static str,
    },
    ClickId,
    ClickUrl,
    /// A place in each ad of a VAST document where an `<Impression>` element may be added.
    Impression,
}

#[derive(Debug, Default)]
pub(crate) struct Markup {
    text: Box<str>,
    /// Each with its offset in `text`.
    blanks: Box<[(usize, Blank)]>,
}

impl Markup {
    /// Without a landing page there is nowhere for `{{click_url}}` to lead, so it stays as text.
    pub(super) fn new(source: &str, syntax: Syntax, has_landing: bool) -> Self {
        let mut builder = Builder::new(syntax, has_landing);
        builder.push(source);
        builder.finish()
    }

    /// VAST, with a [`Blank::Impression`] at each of the ascending `impression_places`.
    pub(super) fn vast(source: &str, has_landing: bool, impression_places: &[usize]) -> Self {
        let mut builder = Builder::new(Syntax::Xml, has_landing);
        let mut pushed = 0;
        for &place in impression_places {
            builder.push(&source[pushed..place]);
            builder.push_blank(Blank::Impression);
            pushed = place;
        }
        builder.push(&source[pushed..]);
        builder.finish()
    }

    /// Whether it has a [`Blank::Impression`]. VAST that is not well-formed has none.
    pub fn has_place_for_tracker(&self) -> bool {
        self.blanks.iter().any(|(_, blank)| matches!(blank, Blank::Impression))
    }

    /// Whether a click passes through the exchange's macro, by `{{click_url}}` or because the markup names it.
    pub(super) fn links_through(&self, click_macro: &str) -> bool {
        self.blanks.iter().any(|(_, blank)| matches!(blank, Blank::ClickUrl)) || self.text.contains(click_macro)
    }

    /// Its size in a response, without what goes into the blanks.
    pub(super) fn fixed_bytes(&self) -> usize {
        self.text.len()
    }

    /// Appends the markup, calling `fill` at each blank.
    pub fn write(&self, out: &mut Vec<u8>, fill: &impl Fn(&mut Vec<u8>, Blank)) {
        let mut written = 0;
        for &(offset, blank) in &self.blanks {
            out.extend_from_slice(&self.text.as_bytes()[written..offset]);
            fill(out, blank);
            written = offset;
        }
        out.extend_from_slice(&self.text.as_bytes()[written..]);
    }
}

struct Builder {
    text: String,
    blanks: Vec<(usize, Blank)>,
    raw_text: RawText,
    has_landing: bool,
}

impl Builder {
    fn new(syntax: Syntax, has_landing: bool) -> Self {
        Self { text: String::new(), blanks: Vec::new(), raw_text: RawText::new(syntax), has_landing }
    }

    fn push(&mut self, source: &str) {
        let mut rest = source;
        while let Some((before, name, after)) = split_at_placeholder(rest) {
            push_escaped(&mut self.text, before);
            self.raw_text.pass(before);
            let ampersand = if self.raw_text.inside { "&" } else { "&amp;" };
            match name {
                BID_ID => self.push_blank(Blank::BidId),
                BILL_URL => self.push_blank(Blank::BillUrl { ampersand }),
                CLICK_ID => self.push_blank(Blank::ClickId),
                CLICK_URL if self.has_landing => self.push_blank(Blank::ClickUrl),
                _ => self.text.push_str(name),
            }
            rest = after;
        }
        push_escaped(&mut self.text, rest);
        self.raw_text.pass(rest);
    }

    fn push_blank(&mut self, blank: Blank) {
        self.blanks.push((self.text.len(), blank));
    }

    fn finish(self) -> Markup {
        Markup { text: self.text.into(), blanks: self.blanks.into() }
    }
}

fn split_at_placeholder(text: &str) -> Option<(&str, &'static str, &str)> {
    text.match_indices('{').find_map(|(at, _)| {
        let name = PLACEHOLDERS.into_iter().find(|name| text[at..].starts_with(name))?;
        Some((&text[..at], name, &text[at + name.len()..]))
    })
}

fn push_escaped(out: &mut String, text: &str) {
    let quoted = serde_json::to_string(text).expect("text is always JSON");
    out.push_str(&quoted[1..quoted.len() - 1]);
}

/// Follows whether the markup so far ends in a stretch where entities are not decoded: a script, or CDATA.
struct RawText {
    delimiters: Option<(&'static str, &'static str)>,
    inside: bool,
    /// In a `<script` tag that is still open. Its attributes are not yet the script.
    in_tag: bool,
}

impl RawText {
    fn new(syntax: Syntax) -> Self {
        let delimiters = match syntax {
            Syntax::Html => Some(("<script", "</script")),
            Syntax::Xml => Some(("<![cdata[", "]]>")),
            Syntax::Json => None,
        };
        Self { delimiters, inside: delimiters.is_none(), in_tag: false }
    }

    fn pass(&mut self, text: &str) {
        let Some((opening, closing)) = self.delimiters else { return };
        let text = text.to_ascii_lowercase();
        let mut rest = text.as_str();
        loop {
            let next = match (self.inside, self.in_tag) {
                (true, _) => closing,
                (false, true) => ">",
                (false, false) => opening,
            };
            let Some((_, after)) = rest.split_once(next) else { return };
            self.in_tag = next == "<script";
            self.inside = next != closing && !self.in_tag;
            rest = after;
        }
    }
}
