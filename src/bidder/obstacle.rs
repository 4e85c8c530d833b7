//! Why an instance cannot bid at all.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Draining,
    /// Redis shows that other instances spend the same budgets from another ledger.
    LedgerConflict,
    /// The ledger has lost commits, and waits for an operator.
    LedgerHalted,
    /// The last round failed, or is overdue.
    LedgerUnavailable,
    NoCampaigns,
}
