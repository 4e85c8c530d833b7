//! Native 1.0 to 1.2: the list of assets that a slot wants filled.

use serde::de::MapAccess;

use super::Allowed;
use super::lenient::{Checked, Codes, Field, Flag, Scalar, object, read_document};

#[derive(Debug, Default)]
pub(crate) struct Native {
    request: Embedded,
    ver: String,
    pub battr: Codes,
    pub api: Codes,
}

object!(Native as native;
    rules {
        "request" | "request_native" => native.request,
        "assets" => native.request.0.assets,
        "battr" => native.battr,
    }
    hints { "api" => native.api, "ver" => native.ver, }
);

impl Native {
    pub fn request(&self) -> &NativeRequest {
        &self.request.0
    }

    /// Whether the reply belongs inside `{"native":…}`, as in Native 1.0.
    pub fn wants_wrapper(&self) -> bool {
        let request = self.request();
        let version = if request.ver.is_empty() { &self.ver } else { &request.ver };
        request.wrapped || matches!(version.as_str(), "1" | "1.0")
    }
}

/// JSON inside a string, as specified, or the object itself, as often sent.
#[derive(Debug, Default)]
struct Embedded(NativeRequest);

impl<'a> Field<'a> for Embedded {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        matches!(value, Scalar::Text(json) if read_document(&json, &mut self.0).unwrap_or(false))
    }

    fn object<A: MapAccess<'a>>(&mut self, members: A) -> Result<bool, A::Error> {
        self.0.object(members)
    }
}

#[derive(Debug, Default)]
pub(crate) struct NativeRequest {
    pub assets: Vec<Checked<Asset>>,
    pub eventtrackers: Vec<EventTracker>,
    /// Whether the slot can show a link to the buyer's privacy notice.
    pub privacy: Flag,
    ver: String,
    wrapped: bool,
}

object!(NativeRequest as request;
    rules {
        "native" => *request.mark_wrapped(),
        "assets" => request.assets,
        "eventtrackers" => request.eventtrackers,
    }
    hints { "ver" => request.ver, "privacy" => request.privacy, }
);

impl NativeRequest {
    fn mark_wrapped(&mut self) -> &mut Self {
        self.wrapped = true;
        self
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

object!(Asset as asset;
    rules {
        "id" => asset.id,
        "required" => asset.required,
        "title" => asset.title,
        "data" => asset.data,
        "img" => asset.img,
    }
    hints {}
);

#[derive(Debug, Default)]
pub(crate) struct TextAsset {
    pub kind: u32,
    pub len: u32,
}

object!(TextAsset as text; rules { "type" => text.kind, "len" => text.len, } hints {});

#[derive(Debug, Default)]
pub(crate) struct ImageAsset {
    pub kind: u32,
    pub w: u32,
    pub h: u32,
    pub wmin: u32,
    pub hmin: u32,
    pub mimes: Allowed,
}

object!(ImageAsset as image;
    rules {
        "type" => image.kind,
        "w" => image.w,
        "h" => image.h,
        "wmin" => image.wmin,
        "hmin" => image.hmin,
        "mimes" => image.mimes.of_mimes(),
    }
    hints {}
);

#[derive(Debug, Default)]
pub(crate) struct EventTracker {
    pub event: u32,
    pub methods: Codes,
}

object!(EventTracker as tracker; rules {} hints { "event" => tracker.event, "methods" => tracker.methods, });
