//! Finds campaigns by what they want and what they shun.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::rc::Rc;

use super::calendar::{Schedule, Zone};
use super::campaign::Campaign;
use super::creative::{Media, MediaType};
use super::key::Key;
use super::rule::{Rule, Side, Trait};
pub(crate) use super::set::{Block, Set};
use crate::bidder::document::MAX_NAME_BYTES;

/// A quick hash. Only the operator's file chooses what is stored, so no request can crowd a table.
#[derive(Default)]
pub(crate) struct QuickHasher(u64);

impl Hasher for QuickHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for_each_word(bytes, |word| self.write_u64(word));
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    /// A slice's length, which the words after it will mix in.
    #[inline]
    fn write_usize(&mut self, length: usize) {
        self.0 = self.0.wrapping_add(length as u64);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Calls `visit` with words that hold all of `bytes`, some of them twice, and nothing else.
#[inline(always)]
fn for_each_word(bytes: &[u8], mut visit: impl FnMut(u64)) {
    if let Some(last) = bytes.last_chunk() {
        for word in bytes.as_chunks().0 {
            visit(u64::from_le_bytes(*word));
        }
        visit(u64::from_le_bytes(*last));
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        visit(u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last)));
    } else if let (Some(&first), Some(&last)) = (bytes.first(), bytes.last()) {
        let middle = bytes[bytes.len() / 2];
        visit(u64::from_le_bytes([first, middle, last, last, last, last, last, last]));
    }
}

/// Small letters, digits, dots and dashes all have one bit set, which no capital has.
fn may_have_capitals(text: &[u8]) -> bool {
    const SMALL: u64 = u64::from_le_bytes([0x20; 8]);
    let mut shared = SMALL;
    for_each_word(text, |word| shared &= word);
    shared != SMALL
}

type QuickMap<K, V> = HashMap<K, V, BuildHasherDefault<QuickHasher>>;

/// The campaigns that name one value.
#[derive(Default)]
struct Mentions {
    direct: Set,
    /// The shared lists that hold the value, as positions in [`Values::lists`].
    lists: Vec<u32>,
}

/// For each value of a [`Trait`], the campaigns that name it.
#[derive(Default)]
pub(crate) struct Values {
    mentions: QuickMap<Key, Mentions>,
    /// For each list that several campaigns share, those campaigns. So a list is indexed once, not once for each.
    lists: Vec<Set>,
    match_case: bool,
    /// Whether any value starts with `www.`.
    pub has_www: bool,
}

impl Values {
    pub fn is_empty(&self) -> bool {
        self.mentions.is_empty()
    }

    /// The campaigns that name `value` other than through a shared list.
    pub fn get(&self, value: &[u8]) -> Option<&Set> {
        self.find(value).map(|mentions| &mentions.direct)
    }

    /// Calls `visit` with sets that together hold the campaigns that name `value`.
    #[inline(always)]
    pub fn for_each_set<'v>(&'v self, value: &[u8], mut visit: impl FnMut(&'v Set)) {
        let Some(mentions) = self.find(value) else { return };
        if !mentions.direct.is_empty() {
            visit(&mentions.direct);
        }
        for &list in &mentions.lists {
            visit(&self.lists[list as usize]);
        }
    }

    #[inline(always)]
    fn find(&self, value: &[u8]) -> Option<&Mentions> {
        // A host of many labels is looked up once for each, so a long one must not be read each time.
        if value.len() > MAX_NAME_BYTES {
            return None;
        }
        if self.match_case || !may_have_capitals(value) {
            return self.mentions.get(value);
        }
        self.find_in_lower_case(value)
    }

    #[inline(never)]
    fn find_in_lower_case(&self, value: &[u8]) -> Option<&Mentions> {
        let mut buffer = [0; MAX_NAME_BYTES];
        let folded = &mut buffer[..value.len()];
        folded.copy_from_slice(value);
        folded.make_ascii_lowercase();
        self.mentions.get(&*folded)
    }

    fn entry(&mut self, value: &str) -> &mut Mentions {
        let key =
            if self.match_case { Key::new(value.as_bytes()) } else { Key::new(&value.as_bytes().to_ascii_lowercase()) };
        self.has_www |= key.starts_with(b"www.");
        self.mentions.entry(key).or_default()
    }

    /// Adds a shared list that has no campaigns yet, and gives its position.
    fn add_list(&mut self, values: &[Box<str>]) -> usize {
        let position = self.lists.len();
        self.lists.push(Set::default());
        for value in values {
            self.entry(value).lists.push(position as u32);
        }
        position
    }

    fn sets_mut(&mut self) -> impl Iterator<Item = &mut Set> {
        self.mentions.values_mut().map(|mentions| &mut mentions.direct).chain(&mut self.lists)
    }
}

/// What the campaigns have to say about one [`Trait`].
#[derive(Default)]
pub(crate) struct Facet {
    /// Those that want particular values, and pass only with one of them.
    pub constrained: Set,
    pub wanted: Values,
    pub excluded: Values,
}

/// Of the campaigns in one zone, those that do not bid in each hour and on each weekday.
#[derive(Default)]
pub(crate) struct Timetable {
    pub zone: Zone,
    pub off_by_hour: [Set; 24],
    pub off_by_weekday: [Set; 7],
}

#[derive(Default)]
pub(crate) struct Index {
    facets: [Facet; Trait::COUNT],
    /// The traits that some campaign has a rule about, in order.
    pub traits_in_use: Vec<Trait>,
    pub timetables: Vec<Timetable>,
    media: [Set; 4],
    sizes: QuickMap<u64, Set>,
    pub deals: Values,
    pub deals_only: Set,
    /// The campaigns with a cap or a rule on segments.
    pub needs_user: Set,
    pub capped: Set,
    /// Those two sets, less the campaigns that may bid uncapped where there is no id.
    pub needs_id: Set,
    pub always_capped: Set,
    pub excludes_segments: Set,
    /// Whether a campaign names a segment as `PROVIDER:ID`, which a request can bring with it.
    pub has_provider_segments: bool,
}

/// A campaign, with what only the index needs to know of it.
pub(super) struct Entry {
    pub campaign: Campaign,
    pub rules: Vec<Rule>,
    pub deals_only: bool,
}

impl Index {
    /// The entries must be in the order of their campaigns' indexes.
    pub(super) fn new(entries: &[Entry]) -> Self {
        let mut index = Self::default();
        index.deals.match_case = true;
        let mut list_positions = HashMap::new();
        for entry in entries {
            index.add_campaign(&entry.campaign);
            index.add_user_needs(entry);
            index.add_schedule(&entry.campaign);
            if entry.deals_only {
                index.deals_only.push(entry.campaign.index);
            }
            for rule in &entry.rules {
                index.add_rule(rule, entry.campaign.index, &mut list_positions);
            }
        }
        let segments = index.facet(Trait::Segment);
        let mut names = segments.wanted.mentions.keys().chain(segments.excluded.mentions.keys());
        index.has_provider_segments = names.any(|name| name.contains(&b':'));
        index.traits_in_use.sort_unstable_by_key(|about| *about as usize);
        index.compact(entries.len().div_ceil(Block::CAMPAIGNS));
        index
    }

    pub fn facet(&self, about: Trait) -> &Facet {
        &self.facets[about as usize]
    }

    /// The campaigns with a creative of this type.
    pub fn with_media(&self, media: MediaType) -> &Set {
        &self.media[media as usize - 1]
    }

    /// The campaigns with a banner of this size.
    pub fn with_size(&self, w: u32, h: u32) -> Option<&Set> {
        self.sizes.get(&size_key(w, h))
    }

    fn add_campaign(&mut self, campaign: &Campaign) {
        for creative in campaign.creatives() {
            self.media[creative.media_type() as usize - 1].push(campaign.index);
            if let Media::Banner(banner) = &creative.media {
                self.sizes.entry(size_key(banner.w, banner.h)).or_default().push(campaign.index);
            }
        }
        for deal in &campaign.deals {
            self.deals.entry(deal).direct.push(campaign.index);
        }
    }

    fn add_user_needs(&mut self, Entry { campaign, rules, .. }: &Entry) {
        let is_always_capped = campaign.cap.is_some_and(|cap| !cap.without_id);
        let has_segments = rules.iter().any(|rule| rule.about == Trait::Segment && !rule.values.is_empty());
        if is_always_capped {
            self.always_capped.push(campaign.index);
        }
        if is_always_capped || has_segments {
            self.needs_id.push(campaign.index);
        }
        if campaign.cap.is_some() {
            self.capped.push(campaign.index);
        }
        if campaign.needs_user {
            self.needs_user.push(campaign.index);
        }
    }

    fn add_schedule(&mut self, campaign: &Campaign) {
        if campaign.schedule == Schedule::ALWAYS {
            return;
        }
        let known = self.timetables.iter().position(|timetable| timetable.zone == campaign.zone);
        let position = known.unwrap_or(self.timetables.len());
        if known.is_none() {
            self.timetables.push(Timetable { zone: campaign.zone.clone(), ..Timetable::default() });
            self.mark_in_use(Trait::Hour);
        }
        let timetable = &mut self.timetables[position];
        for hour in (0..24).filter(|&hour| !campaign.schedule.has_hour(hour)) {
            timetable.off_by_hour[hour as usize].push(campaign.index);
        }
        for weekday in (0..7).filter(|&weekday| !campaign.schedule.has_weekday(weekday)) {
            timetable.off_by_weekday[weekday as usize].push(campaign.index);
        }
    }

    /// `list_positions` has the shared lists that are indexed already, by the address of their values.
    fn add_rule(&mut self, rule: &Rule, campaign: u32, list_positions: &mut HashMap<usize, usize>) {
        if rule.values.is_empty() {
            return;
        }
        self.mark_in_use(rule.about);
        if matches!((rule.about, rule.side), (Trait::Segment, Side::Exclude)) {
            self.excludes_segments.push(campaign);
        }
        let facet = &mut self.facets[rule.about as usize];
        let values = match rule.side {
            Side::Target => {
                facet.constrained.push(campaign);
                &mut facet.wanted
            }
            Side::Exclude => &mut facet.excluded,
        };
        values.match_case = rule.about.matches_case();
        if Rc::strong_count(&rule.values) > 1 {
            let position =
                *list_positions.entry(rule.values.as_ptr().addr()).or_insert_with(|| values.add_list(&rule.values));
            values.lists[position].push(campaign);
        } else {
            for value in rule.values.iter() {
                values.entry(value).direct.push(campaign);
            }
        }
    }

    fn mark_in_use(&mut self, about: Trait) {
        if !self.traits_in_use.contains(&about) {
            self.traits_in_use.push(about);
        }
    }

    /// Turns the larger sets into bits, once all campaigns are in.
    fn compact(&mut self, blocks: usize) {
        let mut sets = vec![&mut self.deals_only, &mut self.needs_user, &mut self.capped, &mut self.excludes_segments];
        sets.extend([&mut self.needs_id, &mut self.always_capped]);
        sets.extend(&mut self.media);
        sets.extend(self.sizes.values_mut());
        sets.extend(self.deals.sets_mut());
        for facet in &mut self.facets {
            sets.push(&mut facet.constrained);
            sets.extend(facet.wanted.sets_mut());
            sets.extend(facet.excluded.sets_mut());
        }
        for timetable in &mut self.timetables {
            sets.extend(&mut timetable.off_by_hour);
            sets.extend(&mut timetable.off_by_weekday);
        }
        for set in sets {
            set.compact(blocks);
        }
    }
}

fn size_key(w: u32, h: u32) -> u64 {
    u64::from(w) << 32 | u64::from(h)
}
