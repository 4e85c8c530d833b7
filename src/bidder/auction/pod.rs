//! Ad pods: breaks of several ads, in which an advertiser should not follow itself.
//!
//! The seller builds the pod from the bids that it likes, so each of ours may win, and each has its own money.

use std::ptr;

use super::Reason;
use crate::bidder::campaigns::{Campaign, Creative, MediaType};
use crate::bidder::openrtb::names::without_www;
use crate::bidder::openrtb::{Imp, Stream};

/// The most bids in one dynamic pod, whatever its `maxseq`.
const MAX_ADS: u32 = 32;

/// What the slots of one pod have in common.
#[derive(Clone, Copy, PartialEq)]
enum Pod<'a> {
    Named(&'a str),
    /// A dynamic pod without a `podid`, known by its impression's id.
    Impression(&'a str),
    /// Before 2.6, the impressions that have a `sequence` are one pod.
    Sequence,
}

#[derive(Clone)]
struct Ad<'a> {
    pod: Pod<'a>,
    imp: &'a Imp<'a>,
    campaign: &'a Campaign,
    seconds: u32,
}

/// The bids placed so far in a request's pods.
#[derive(Clone, Default)]
pub(super) struct Pods<'a> {
    ads: Vec<Ad<'a>>,
}

impl<'a> Pods<'a> {
    /// Whether the creative may join the bids that its pod has already.
    #[inline]
    pub fn admit(&self, imp: &'a Imp<'a>, campaign: &Campaign, creative: &Creative) -> Result<(), Reason> {
        let Some(slot) = stream_slot(imp, creative) else {
            // A banner would take the whole impression, and with it the place of the pod's ads.
            return Reason::Pod.unless(self.ads_in(imp).next().is_none());
        };
        let Some(pod) = pod_of(imp, slot) else { return Ok(()) };
        // Such a creative would take several places, all for one advertiser.
        Reason::Pod.unless(!creative.is_sequence())?;
        Reason::Pod.unless(!self.ads.iter().any(|ad| ad.pod == pod && share_advertiser(ad.campaign, campaign)))?;
        if is_dynamic(slot) {
            Reason::Duration.unless(creative.duration() > 0)?;
            Reason::Pod.unless(self.has_room(imp, slot, creative.duration()))?;
        }
        Ok(())
    }

    /// Notes a bid, and says whether its impression has room for another.
    #[inline]
    pub fn place(&mut self, imp: &'a Imp<'a>, campaign: &'a Campaign, creative: &Creative) -> bool {
        let Some(slot) = stream_slot(imp, creative) else { return false };
        let Some(pod) = pod_of(imp, slot) else { return false };
        self.ads.push(Ad { pod, imp, campaign, seconds: creative.duration() });
        is_dynamic(slot) && self.has_room(imp, slot, slot.minduration.max(1))
    }

    /// How many bids each candidate is compared with.
    pub fn len(&self) -> usize {
        self.ads.len()
    }

    fn has_room(&self, imp: &Imp, slot: &Stream, seconds: u32) -> bool {
        let most = if slot.maxseq == 0 { MAX_ADS } else { slot.maxseq.min(MAX_ADS) };
        let taken: u32 = self.ads_in(imp).map(|ad| ad.seconds).sum();
        self.ads_in(imp).count() < most as usize && (slot.poddur == 0 || taken.saturating_add(seconds) <= slot.poddur)
    }

    fn ads_in(&self, imp: &Imp) -> impl Iterator<Item = &Ad<'a>> {
        self.ads.iter().filter(move |ad| ptr::addr_eq(ad.imp, imp))
    }
}

/// Whether a domain of one is a domain of the other, with or without `www.`.
fn share_advertiser(a: &Campaign, b: &Campaign) -> bool {
    a.adomain.iter().any(|ours| b.adomain.iter().any(|theirs| without_www(ours) == without_www(theirs)))
}

/// The video or audio slot that the creative would fill.
#[inline]
pub(super) fn stream_slot<'a>(imp: &'a Imp<'a>, creative: &Creative) -> Option<&'a Stream<'a>> {
    match creative.media_type() {
        MediaType::Video => Some(imp.video.as_ref()?),
        MediaType::Audio => Some(imp.audio.as_ref()?),
        MediaType::Banner | MediaType::Native => None,
    }
}

fn pod_of<'a>(imp: &'a Imp, slot: &'a Stream) -> Option<Pod<'a>> {
    if !slot.podid.is_empty() {
        Some(Pod::Named(&slot.podid))
    } else if is_dynamic(slot) {
        Some(Pod::Impression(imp.id()))
    } else if slot.sequence > 0 {
        Some(Pod::Sequence)
    } else {
        None
    }
}

/// Whether the one impression takes several ads.
fn is_dynamic(slot: &Stream) -> bool {
    slot.poddur > 0 || slot.maxseq > 1
}
