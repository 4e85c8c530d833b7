//! Conversion between currencies. Each direction rounds so that we never bid more, or book less, than is meant.

/// What one unit of another currency is worth in the book's.
///
/// Converting an amount out and back never makes it larger, so a bid's charge stays within the money set aside for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate(i64);

impl Rate {
    /// The rate of the book's own currency.
    pub const PAR: Self = Self(10i64.pow(Self::DECIMALS as u32));
    pub(super) const DECIMALS: i16 = 12;

    /// The rate whose [`picos`](Self::picos) are given, if they are above zero.
    pub fn from_picos(picos: i64) -> Option<Self> {
        (picos > 0).then_some(Self(picos))
    }

    /// The rate times 10¹², for storing it exactly.
    pub fn picos(self) -> i64 {
        self.0
    }

    /// Converts a floor or a charge into the book's currency, rounding up.
    pub fn to_book(self, amount: i64) -> i64 {
        scale(amount, self.0, Self::PAR.0, Self::PAR.0 - 1)
    }

    /// Converts a bid into the other currency, rounding down.
    pub fn from_book(self, amount: i64) -> i64 {
        scale(amount, Self::PAR.0, self.0, 0)
    }

    /// Converts a floor into the other currency, rounding up.
    pub(crate) fn floor_from_book(self, amount: i64) -> i64 {
        scale(amount, Self::PAR.0, self.0, self.0 - 1)
    }
}

#[inline]
fn scale(amount: i64, times: i64, over: i64, rounding: i64) -> i64 {
    if times == over {
        return amount;
    }
    let scaled = (i128::from(amount) * i128::from(times) + i128::from(rounding)).div_euclid(over.into());
    scaled.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
