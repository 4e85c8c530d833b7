//! Sets of campaigns.
//!
//! A campaign is known here by its index, so lower bits are higher prices. Sets are combined one [`Block`] at a time,
//! dearest first, and an auction that finds its winner early never looks at the rest of the book.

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

    #[inline]
    fn contains(&self, campaign: usize) -> bool {
        self.0[campaign / 64 % WORDS] & 1 << (campaign % 64) != 0
    }

    /// No early exit, so that the compiler can vectorise it.
    #[inline]
    fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) == 0
    }

    /// Removes the dearest campaign, and gives its place in the block.
    #[inline]
    pub fn pop_first(&mut self) -> Option<usize> {
        let at = self.0.iter().position(|word| *word != 0)?;
        let bit = self.0[at].trailing_zeros() as usize;
        self.0[at] &= self.0[at] - 1;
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
                !block.is_empty()
            }
        }
    }

    /// Like [`Self::remove_from`], but the members that are in `spared` stay.
    #[inline]
    pub fn remove_unless(&self, spared: &Block, block: &mut Block, number: usize) -> bool {
        match self {
            Self::Dense(blocks) => {
                let mut failing = blocks[number];
                failing.merge(spared, |members, spared| members & !spared);
                block.merge(&failing, |ours, failing| ours & !failing)
            }
            Self::Sparse(members) => {
                let failing = in_block(members, number).filter(|member| !spared.contains(*member));
                failing.for_each(|member| block.remove(member));
                !block.is_empty()
            }
        }
    }

    /// Campaigns must come in order of index, and before [`Self::compact`].
    pub(super) fn push(&mut self, campaign: u32) {
        let Self::Sparse(members) = self else { unreachable!("sets are compacted last") };
        if members.last() != Some(&campaign) {
            members.push(campaign);
        }
    }

    pub(super) fn compact(&mut self, blocks: usize) {
        if let Self::Sparse(members) = self
            && members.len() * 32 >= blocks.max(1) * size_of::<Block>()
        {
            let mut dense = vec![Block::default(); blocks];
            for &member in members.iter() {
                dense[member as usize / Block::CAMPAIGNS].insert(member as usize);
            }
            *self = Self::Dense(dense.into());
        }
    }
}

#[inline]
fn in_block(members: &[u32], number: usize) -> impl Iterator<Item = usize> {
    let is_earlier = |member: &u32| (*member as usize) < number * Block::CAMPAIGNS;
    let first = if number == 0 { 0 } else { members.partition_point(is_earlier) };
    members[first..].iter().map(|&member| member as usize).take_while(move |member| member / Block::CAMPAIGNS == number)
}
