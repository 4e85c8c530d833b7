//! Everything that can be wrong with a running instance, and how much each matters.

use crate::bidder::Obstacle;
use crate::redis;
use crate::store::sql;
use crate::telemetry::log::Level;

/// Its name is the same in `/readyz`, the log, the metrics and the status page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Draining,
    LedgerConflict,
    LedgerHalted,
    LedgerUnavailable,
    NoCampaigns,
    DiskFull,
    DatabaseDamaged,
    JournalFull,
    RedisAway,
    RedisBusy,
    RedisFull,
    RedisReadOnly,
    RedisMisconfigured,
    CampaignsNotReloaded,
    FunctionsNotReloaded,
    CertificateNotReloaded,
    CertificateOutOfDate,
}

impl Cause {
    pub const OF_BIDDER: [Self; 5] =
        [Self::Draining, Self::LedgerConflict, Self::LedgerHalted, Self::LedgerUnavailable, Self::NoCampaigns];
    pub const OF_STORE: [Self; 3] = [Self::DiskFull, Self::DatabaseDamaged, Self::JournalFull];
    pub const OF_REDIS: [Self; 5] =
        [Self::RedisAway, Self::RedisBusy, Self::RedisFull, Self::RedisReadOnly, Self::RedisMisconfigured];
    const OF_FILES: [Self; 4] = [
        Self::CampaignsNotReloaded,
        Self::FunctionsNotReloaded,
        Self::CertificateNotReloaded,
        Self::CertificateOutOfDate,
    ];

    pub fn all() -> Vec<Self> {
        [&Self::OF_BIDDER[..], &Self::OF_STORE, &Self::OF_REDIS, &Self::OF_FILES].concat()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Draining => "draining",
            Self::LedgerConflict => "ledger_conflict",
            Self::LedgerHalted => "ledger_halted",
            Self::LedgerUnavailable => "ledger_unavailable",
            Self::NoCampaigns => "no_campaigns",
            Self::DiskFull => "disk_full",
            Self::DatabaseDamaged => "database_damaged",
            Self::JournalFull => "journal_full",
            Self::RedisAway => "redis_away",
            Self::RedisBusy => "redis_busy",
            Self::RedisFull => "redis_full",
            Self::RedisReadOnly => "redis_read_only",
            Self::RedisMisconfigured => "redis_misconfigured",
            Self::CampaignsNotReloaded => "campaigns_not_reloaded",
            Self::FunctionsNotReloaded => "functions_not_reloaded",
            Self::CertificateNotReloaded => "certificate_not_reloaded",
            Self::CertificateOutOfDate => "certificate_out_of_date",
        }
    }

    /// The first half of its sentence. The part that has the trouble supplies the second.
    pub fn effect(self) -> &'static str {
        match self {
            Self::Draining | Self::LedgerConflict | Self::LedgerHalted | Self::NoCampaigns => "No bids are made",
            Self::LedgerUnavailable => "No bids are made, because no money can be set aside",
            Self::DiskFull | Self::DatabaseDamaged | Self::JournalFull => "New rows are refused",
            Self::RedisAway | Self::RedisBusy | Self::RedisMisconfigured => {
                "Campaigns with segments or caps cannot bid, and Lua functions fail"
            }
            Self::RedisFull | Self::RedisReadOnly => "Campaigns with caps cannot bid, and no user can be stored",
            Self::CampaignsNotReloaded => "The old campaigns stay in force",
            Self::FunctionsNotReloaded => "The old Lua functions stay in force",
            Self::CertificateNotReloaded => "The old certificate stays in use",
            Self::CertificateOutOfDate => "Exchanges that check the certificate cannot connect",
        }
    }

    /// Only the bidder can say so. A full disk, for one, stops bids by making the ledger unavailable.
    pub fn stops_bids(self) -> bool {
        Self::OF_BIDDER.contains(&self)
    }

    pub fn level(self) -> Level {
        match self {
            Self::Draining => Level::Info,
            Self::NoCampaigns | Self::RedisAway | Self::RedisBusy => Level::Warn,
            _ => Level::Error,
        }
    }

    pub fn of_bidder(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Draining => Self::Draining,
            Obstacle::LedgerConflict => Self::LedgerConflict,
            Obstacle::LedgerHalted => Self::LedgerHalted,
            Obstacle::LedgerUnavailable => Self::LedgerUnavailable,
            Obstacle::NoCampaigns => Self::NoCampaigns,
        }
    }

    pub fn of_redis(cause: redis::Cause) -> Self {
        match cause {
            redis::Cause::Away | redis::Cause::Loading => Self::RedisAway,
            redis::Cause::Busy => Self::RedisBusy,
            redis::Cause::OutOfMemory => Self::RedisFull,
            redis::Cause::CannotSave | redis::Cause::NoPrimary => Self::RedisReadOnly,
            redis::Cause::Denied | redis::Cause::Tls | redis::Cause::Misconfigured => Self::RedisMisconfigured,
        }
    }

    pub fn of_store(cause: sql::Cause) -> Option<Self> {
        match cause {
            sql::Cause::DiskFull => Some(Self::DiskFull),
            sql::Cause::FileDeleted | sql::Cause::Damaged => Some(Self::DatabaseDamaged),
            sql::Cause::JournalFull => Some(Self::JournalFull),
            // The ledger uses the same database several times a second, and reports these itself.
            sql::Cause::Away | sql::Cause::Refused | sql::Cause::Busy => None,
            // These are one caller's mistakes.
            sql::Cause::Invalid | sql::Cause::BadRow => None,
        }
    }
}
