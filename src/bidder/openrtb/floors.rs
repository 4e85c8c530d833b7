//! The lowest prices that a seller takes.

use super::Currency;
use super::fields::{Field, Micros};
use super::json::Reader;

/// The lowest CPM that the seller takes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Floor {
    pub micros: Micros,
    pub currency: Currency,
}

/// Floors that depend on the ad's length, in the currency of the impression's or the deal's plain floor.
#[derive(Debug, Default)]
pub(crate) struct DurationFloors {
    pub per_second: Micros,
    pub ranges: Vec<DurationRange>,
}

impl DurationFloors {
    /// Whether there are any.
    pub fn apply(&self) -> bool {
        self.per_second.0 > 0 || self.ranges.iter().any(|range| range.bidfloor.0 > 0)
    }

    /// The highest floor that covers an ad of this length, if any does. A range includes both of its ends.
    pub fn for_duration(&self, seconds: u32) -> Option<Micros> {
        let mut highest = self.per_second.0.saturating_mul(seconds.into());
        for range in &self.ranges {
            if seconds >= range.mindur && (range.maxdur == 0 || seconds <= range.maxdur) {
                highest = highest.max(range.bidfloor.0);
            }
        }
        (highest > 0).then_some(Micros(highest))
    }
}

#[derive(Debug, Default)]
pub(crate) struct DurationRange {
    mindur: u32,
    maxdur: u32,
    bidfloor: Micros,
}

impl Field<'_> for DurationRange {
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "mindur" => self.mindur.read(json),
            "maxdur" => self.maxdur.read(json),
            "bidfloor" => self.bidfloor.read(json),
            _ => json.skip(),
        })
    }
}
