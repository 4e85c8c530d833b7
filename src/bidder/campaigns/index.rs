//! Sets of campaigns, by what they want and what they shun.
//!
//! A campaign is known here by its index, so lower bits are higher prices. Sets are combined one [`Block`] at a time,
//! dearest first, and an auction that finds its winner early never looks at the rest of the book.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::creative::Media;
use super::{Campaign, MediaType};

/// The longest value that can be indexed, and so the longest that a campaign file may hold.
pub(super) const MAX_VALUE_BYTES: usize = 255;

const WORDS: usize = 16;

/// One bit for each of [`Block::CAMPAIGNS`] consecutive campaigns.
#[derive(Clone, Copy, Default)]
pub(crate) struct Block([u64; WORDS]);

impl Block {
    pub const CAMPAIGNS: usize = WORDS * 64;
    pub const FULL: Self = Self([!0; WORDS]);

    /// Takes a campaign's index in the book.
    #[inline]
    pub fn insert(&mut self, campaign: usize) {
        self.0[campaign / 64 % WORDS] |= 1 << (campaign % 64);
    }

    #[inline]
    fn remove(&mut self, campaign: usize) {
        self.0[campaign / 64 % WORDS] &= !(1 << (campaign % 64));
    }

    /// Replaces each word with `combine(word, other's word)`, and says whether any campaign is left.
    #[inline]
    pub fn merge(&mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> bool {
        let mut left = 0;
        for (word, other) in self.0.iter_mut().zip(other.0) {
            *word = combine(*word, other);
            left |= *word;
        }
        left != 0
    }

    /// Removes the dearest campaign, and gives its place in the block.
    #[inline]
    pub fn pop_first(&mut self) -> Option<usize> {
        let (at, word) = self.0.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
        let bit = word.trailing_zeros() as usize;
        *word &= *word - 1;
        Some(at * 64 + bit)
    }
}

/// A set of campaigns. Either form takes at most 32 bytes a member, however many distinct sets a book needs.
pub(crate) enum Set {
    /// Indexes, ascending.
    Sparse(Vec<u32>),
    Dense(Box<[Block]>),
}

impl Default for Set {
    fn default() -> Self {
        Self::Sparse(Vec::new())
    }
}

impl Set {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Sparse(members) if members.is_empty())
    }

    /// Adds the members that fall in block `number` to `block`.
    #[inline]
    pub fn add_to(&self, block: &mut Block, number: usize) {
        match self {
            Self::Dense(blocks) => _ = block.merge(&blocks[number], |ours, theirs| ours | theirs),
            Self::Sparse(members) => in_block(members, number).for_each(|member| block.insert(member)),
        }
    }

    /// Takes the members that fall in block `number` out of `block`, and says whether any campaign is left.
    #[inline]
    pub fn remove_from(&self, block: &mut Block, number: usize) -> bool {
        match self {
            Self::Dense(blocks) => block.merge(&blocks[number], |ours, theirs| ours & !theirs),
            Self::Sparse(members) => {
                in_block(members, number).for_each(|member| block.remove(member));
                block.0.iter().any(|&word| word != 0)
            }
        }
    }

    /// The members that fall in block `number`.
    #[inline]
    pub fn block(&self, number: usize) -> Block {
        let mut block = Block::default();
        self.add_to(&mut block, number);
        block
    }

    /// Campaigns must come in order of index, and before [`Self::compact`].
    fn push(&mut self, campaign: u32) {
        let Self::Sparse(members) = self else { unreachable!("sets are compacted last") };
        if members.last() != Some(&campaign) {
            members.push(campaign);
        }
    }

    fn compact(&mut self, blocks: usize) {
        if let Self::Sparse(members) = self
            && members.len() * 32 >= blocks.max(1) * size_of::<Block>()
        {
            let mut dense = vec![Block::default(); blocks];
            members.iter().for_each(|&member| dense[member as usize / Block::CAMPAIGNS].insert(member as usize));
            *self = Self::Dense(dense.into());
        }
    }
}

#[inline]
fn in_block(members: &[u32], number: usize) -> impl Iterator<Item = usize> {
    let first = members.partition_point(|&member| (member as usize) < number * Block::CAMPAIGNS);
    members[first..].iter().map(|&member| member as usize).take_while(move |member| member / Block::CAMPAIGNS == number)
}

/// A quick hash. Only the operator's file chooses what is stored, so no request can crowd a table.
#[derive(Default)]
pub(crate) struct QuickHasher(u64);

impl Hasher for QuickHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, tail) = bytes.as_chunks::<8>();
        words.iter().for_each(|word| self.write_u64(u64::from_le_bytes(*word)));
        self.write_u64(tail.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

type Sets<K> = HashMap<K, Set, BuildHasherDefault<QuickHasher>>;

/// Something about a request that includes or rules out whole campaigns. The first eight are the keys of `target` and
/// `exclude`. By the last three a request bars campaigns, which is the same as each campaign excluding its own names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trait {
    Country,
    Domain,
    Bundle,
    DeviceType,
    Os,
    Language,
    Hour,
    Segment,
    Advertiser,
    Category,
    AdvertisedApp,
}

/// A number as a value of a [`Trait`]. Those past 99 all read as `99`, which no campaign can name.
pub(crate) fn two_digits(number: u32) -> [u8; 2] {
    let number = number.min(99) as u8;
    [b'0' + number / 10, b'0' + number % 10]
}

/// One value that a campaign wants or shuns.
pub(super) struct Term {
    pub about: Trait,
    pub wanted: bool,
    pub value: Box<[u8]>,
}

/// For each value of a [`Trait`], the campaigns that name it.
#[derive(Default)]
pub(crate) struct Values {
    sets: Sets<Box<[u8]>>,
    match_case: bool,
}

impl Values {
    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    pub fn get(&self, value: &[u8]) -> Option<&Set> {
        // A host of many labels is looked up once for each, so a long one must not be read each time.
        if value.len() > MAX_VALUE_BYTES {
            return None;
        }
        // Small letters, digits, dots and dashes all have this bit, and no capital does.
        if self.match_case || value.iter().fold(0x20, |shared, byte| shared & byte) != 0 {
            return self.sets.get(value);
        }
        let mut buffer = [0; MAX_VALUE_BYTES];
        let folded = &mut buffer[..value.len()];
        folded.iter_mut().zip(value).for_each(|(folded, byte)| *folded = byte.to_ascii_lowercase());
        self.sets.get(&*folded)
    }

    fn push(&mut self, mut value: Box<[u8]>, campaign: u32) {
        if !self.match_case {
            value.make_ascii_lowercase();
        }
        self.sets.entry(value).or_default().push(campaign);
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

#[derive(Default)]
pub(crate) struct Index {
    facets: [Facet; Trait::AdvertisedApp as usize + 1],
    media: [Set; 4],
    sizes: Sets<u64>,
    pub deals: Values,
    pub deals_only: Set,
    pub needs_user: Set,
}

impl Index {
    pub(super) fn new() -> Self {
        let mut index = Self::default();
        let segments = &mut index.facets[Trait::Segment as usize];
        (segments.wanted.match_case, segments.excluded.match_case, index.deals.match_case) = (true, true, true);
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

    /// Campaigns must come in order of index.
    pub(super) fn push(&mut self, campaign: &Campaign, terms: Vec<Term>, deals_only: bool) {
        let member = campaign.index;
        for term in terms {
            let facet = &mut self.facets[term.about as usize];
            if term.wanted {
                facet.constrained.push(member);
                facet.wanted.push(term.value, member);
            } else {
                facet.excluded.push(term.value, member);
            }
        }
        for creative in campaign.creatives() {
            self.media[creative.media_type() as usize - 1].push(member);
            if let Media::Banner(banner) = &creative.media {
                self.sizes.entry(size_key(banner.w, banner.h)).or_default().push(member);
            }
        }
        campaign.deals.iter().for_each(|deal| self.deals.push(deal.as_bytes().into(), member));
        if deals_only {
            self.deals_only.push(member);
        }
        if campaign.needs_user {
            self.needs_user.push(member);
        }
    }

    /// Turns the larger sets into bits, once all `campaigns` are in.
    pub(super) fn compact(&mut self, campaigns: usize) {
        let facets = self.facets.iter_mut().flat_map(|Facet { constrained, wanted, excluded }| {
            wanted.sets.values_mut().chain(excluded.sets.values_mut()).chain([constrained])
        });
        let sets = facets.chain(&mut self.media).chain(self.sizes.values_mut()).chain(self.deals.sets.values_mut());
        for set in sets.chain([&mut self.deals_only, &mut self.needs_user]) {
            set.compact(campaigns.div_ceil(Block::CAMPAIGNS));
        }
    }
}

fn size_key(w: u32, h: u32) -> u64 {
    u64::from(w) << 32 | u64::from(h)
}
