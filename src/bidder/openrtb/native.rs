//! Native 1.0 to 1.2: the list of assets that a slot wants filled.

use super::Allowed;
use super::fields::{Checked, Codes, Field, Flag, read_text};
use super::json::{Reader, Scalar};

#[derive(Debug, Default)]
pub(crate) struct Native {
    request: NativeRequest,
    version: Option<Version>,
    pub battr: Codes,
    pub api: Codes,
}

impl Field<'_> for Native {
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "request" | "request_native" => self.request.read_embedded(json),
            "assets" => self.request.assets.read(json),
            "battr" => self.battr.read(json),
            "api" => self.api.hint(json),
            "ver" => self.version.hint(json),
            _ => json.skip(),
        })
    }
}

impl Native {
    pub fn request(&self) -> &NativeRequest {
        &self.request
    }

    /// Whether the reply belongs inside `{"native":…}`, as in Native 1.0.
    pub fn wants_wrapper(&self) -> bool {
        self.request.wrapped || self.request.version.or(self.version).is_some_and(|version| version.is_first)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Version {
    is_first: bool,
}

impl Field<'_> for Version {
    fn read(&mut self, json: &mut Reader) -> bool {
        read_text(json, |version| self.is_first = matches!(&*version, "1" | "1.0"))
    }
}

#[derive(Debug, Default)]
pub(crate) struct NativeRequest {
    pub assets: Vec<Checked<Asset>>,
    pub eventtrackers: Vec<EventTracker>,
    /// Whether the slot can show a link to the buyer's privacy notice.
    pub privacy: Flag,
    version: Option<Version>,
    wrapped: bool,
}

impl NativeRequest {
    /// Reads JSON inside a string, as specified, or the object itself, as often sent.
    fn read_embedded(&mut self, json: &mut Reader) -> bool {
        if json.peek() != Some(b'"') {
            return self.read(json);
        }
        match json.scalar() {
            Scalar::Text(document) => json.embedded(&document, |json| self.read(json)),
            other => matches!(other, Scalar::Absent),
        }
    }

    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| {
            if key != "native" {
                return self.read_member(json, key);
            }
            self.wrapped = true;
            json.object(|json, key| self.read_member(json, key))
        })
    }

    fn read_member(&mut self, json: &mut Reader, key: &str) -> bool {
        match key {
            "assets" => self.assets.read(json),
            "eventtrackers" => self.eventtrackers.read(json),
            "ver" => self.version.hint(json),
            "privacy" => self.privacy.hint(json),
            _ => json.skip(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Asset {
    pub id: Option<u32>,
    pub required: Flag,
    pub title: Option<TextAsset>,
    pub data: Option<TextAsset>,
    pub img: Option<ImageAsset>,
}

impl Field<'_> for Asset {
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "id" => self.id.read(json),
            "required" => self.required.read(json),
            "title" => self.title.read(json),
            "data" => self.data.read(json),
            "img" => self.img.read(json),
            _ => json.skip(),
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct TextAsset {
    pub kind: u32,
    pub len: u32,
}

impl Field<'_> for TextAsset {
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "type" => self.kind.read(json),
            "len" => self.len.read(json),
            _ => json.skip(),
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct ImageAsset {
    pub kind: u32,
    pub w: u32,
    pub h: u32,
    pub wmin: u32,
    pub hmin: u32,
    pub mimes: Allowed,
}

impl Field<'_> for ImageAsset {
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "type" => self.kind.read(json),
            "w" => self.w.read(json),
            "h" => self.h.read(json),
            "wmin" => self.wmin.read(json),
            "hmin" => self.hmin.read(json),
            "mimes" => self.mimes.read_mimes(json),
            _ => json.skip(),
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct EventTracker {
    pub event: u32,
    pub methods: Codes,
}

impl Field<'_> for EventTracker {
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "event" => self.event.hint(json),
            "methods" => self.methods.hint(json),
            _ => json.skip(),
        })
    }
}
