//! Notices that reach PostgreSQL long after they were received, when totals may have been folded without them.

use bidloop::bidder::money::Kind;
use serde_json::json;

use crate::campaign;
use crate::support::postgres::Postgres;
use crate::support::wait_until;
use crate::world::{DAY_MS, Instance, Machine, World};

const PRICE: i64 = 1_000_000;

/// Retention goes by the real clock, so this is long ago.
fn world() -> World {
    World::new(crate::file(&[campaign("c", 2.5, json!({}))]), 20, 18_000 * DAY_MS)
}

fn started(world: &World, machine: &Machine) -> [Instance; 1] {
    let mut instances = [world.boot(machine)];
    world.calm(&mut instances);
    instances
}

fn buy(instance: &mut Instance) {
    let bid = instance.bid("c", PRICE).unwrap();
    instance.settle([(bid, Kind::Win, PRICE), (bid, Kind::Bill, PRICE)]);
}

fn let_days_pass(world: &World, instances: &mut [Instance]) {
    for _ in 0..3 {
        world.pass(DAY_MS);
        world.calm(instances);
    }
}

fn wait_until_forwarded(machine: &Machine) {
    wait_until("the notices to be forwarded", || machine.count("notices") == 0);
}

/// What Redis is rebuilt to by this instance alone, in impressions.
fn rebuilt(world: &World, instances: &mut [Instance; 1]) -> i64 {
    world.flush();
    world.calm(instances);
    let account = instances[0].account("c");
    assert_eq!((account.spent_nanos(), account.wins), ((account.bills * PRICE).into(), account.bills));
    account.bills
}

#[test]
fn a_history_that_is_still_being_forwarded_is_not_folded_in_part() {
    let (world, postgres, machine) = (world(), Postgres::start(), Machine::new(0, None));
    let mut instances = started(&world, &machine);
    for _ in 0..2 {
        buy(&mut instances[0]);
        let_days_pass(&world, &mut instances);
    }
    // PostgreSQL takes only the second bid's notices for now.
    drop(world.boot(&Machine::new(0, Some(postgres.url()))));
    postgres.sql("ALTER TABLE notices ADD CONSTRAINT not_yet CHECK (day > 18000)");
    let machine = machine.with_database(Some(postgres.url()));
    let mut instances = [world.boot(&machine)];
    wait_until("half to be forwarded", || postgres.sql("SELECT count(*) FROM notices") == "2");
    world.calm(&mut instances);
    postgres.sql("ALTER TABLE notices DROP CONSTRAINT not_yet");
    wait_until_forwarded(&machine);
    assert_eq!(rebuilt(&world, &mut instances), 2);
}

#[test]
fn the_history_of_an_instance_that_turns_to_postgresql_later_reaches_the_totals_of_the_others() {
    let (world, postgres) = (world(), Postgres::start());
    let [early, late] = [Some(postgres.url()), None].map(|database| Machine::new(0, database));
    let mut instances = [world.boot(&early), world.boot(&late)];
    world.calm(&mut instances);
    instances.iter_mut().for_each(buy);
    wait_until_forwarded(&early);
    let_days_pass(&world, &mut instances);
    assert!(early.count("totals") > 0);

    let [first, _] = instances;
    assert_eq!(rebuilt_after_a_visit(&world, first, late.with_database(Some(postgres.url()))), [2; 2]);
}

#[test]
fn notices_that_a_stopped_instance_forwards_days_later_reach_the_totals_of_the_others() {
    let (world, mut postgres) = (world(), Postgres::start());
    let [staying, leaving] = [(); 2].map(|()| Machine::new(0, Some(postgres.url())));
    let mut instances = [world.boot(&staying), world.boot(&leaving)];
    world.calm(&mut instances);
    postgres.stop();
    instances.iter_mut().for_each(buy);
    let [first, second] = instances;
    second.syncer.leave();
    leaving.store.close();
    postgres.restart();
    wait_until_forwarded(&staying);
    let mut instances = [first];
    wait_until("a fold", || {
        world.pass(DAY_MS);
        instances[0].syncer.round();
        instances[0].archivist.work().is_ok() && staying.count("totals") > 0
    });

    let [first] = instances;
    assert_eq!(rebuilt_after_a_visit(&world, first, leaving.with_database(Some(postgres.url()))), [2; 2]);
}

/// An instance that has stayed, and the machine of one that stopped with a bid's notices in its journal.
fn one_stays_and_one_stops(world: &World, postgres: &Postgres) -> ([Instance; 1], [Machine; 2]) {
    let machines = [(); 2].map(|()| Machine::new(0, Some(postgres.url())));
    let mut instances = machines.each_ref().map(|machine| world.boot(machine));
    world.calm(&mut instances);
    buy(&mut instances[0]);
    wait_until_forwarded(&machines[0]);
    postgres.sql("ALTER TABLE notices ADD CONSTRAINT not_yet CHECK (FALSE) NOT VALID");
    buy(&mut instances[1]);
    let [staying, leaving] = instances;
    leaving.syncer.leave();
    machines[1].store.close();
    postgres.sql("ALTER TABLE notices DROP CONSTRAINT not_yet");
    let mut instances = [staying];
    world.calm(&mut instances);
    (instances, machines)
}

#[test]
fn notices_that_redis_lost_count_again_after_the_shortest_visit_days_later() {
    let (world, postgres) = (world(), Postgres::start());
    let (mut instances, [_staying, stopped]) = one_stays_and_one_stops(&world, &postgres);
    assert_eq!(rebuilt(&world, &mut instances), 1);
    let_days_pass(&world, &mut instances);

    let visitor = stopped.with_database(Some(postgres.url()));
    world.boot(&visitor).archivist.finish().unwrap();
    assert_eq!(visitor.count("overdue") + visitor.count("announced"), 0);
    world.calm(&mut instances);
    assert_eq!(instances[0].account("c").spent_nanos(), (2 * PRICE).into());
}

#[test]
fn a_redis_that_has_the_late_notices_is_not_rebuilt() {
    let (world, postgres) = (world(), Postgres::start());
    let (mut instances, [_staying, stopped]) = one_stays_and_one_stops(&world, &postgres);
    let_days_pass(&world, &mut instances);
    world.boot(&stopped.with_database(Some(postgres.url()))).archivist.finish().unwrap();
    assert_eq!(instances[0].account("c").bills, 2);
}

#[test]
fn a_restart_within_minutes_outdates_no_totals() {
    let (world, postgres) = (world(), Postgres::start());
    let bought_ms = world.now_ms();
    let (_instances, [_staying, stopped]) = one_stays_and_one_stops(&world, &postgres);
    world.pass(600_000);
    world.boot(&stopped.with_database(Some(postgres.url()))).archivist.finish().unwrap();
    assert!(postgres.sql("SELECT min(due) FROM arrivals").parse::<i64>().unwrap() > bought_ms);
}

#[test]
fn notices_that_a_suspended_machine_forwards_on_waking_count() {
    let (world, postgres) = (world(), Postgres::start());
    let machines = [(); 2].map(|()| Machine::new(0, Some(postgres.url())));
    let mut instances = machines.each_ref().map(|machine| world.boot(machine));
    world.calm(&mut instances);
    buy(&mut instances[0]);
    wait_until_forwarded(&machines[0]);
    postgres.sql("ALTER TABLE notices ADD CONSTRAINT not_yet CHECK (FALSE) NOT VALID");
    buy(&mut instances[1]);
    for _ in 0..30 {
        world.pass(1000);
        instances[0].work();
    }
    let_days_pass(&world, &mut instances[..1]);
    assert_eq!(instances[0].account("c").bills, 1);

    postgres.sql("ALTER TABLE notices DROP CONSTRAINT not_yet");
    wait_until_forwarded(&machines[1]);
    world.calm(&mut instances);
    assert_eq!(instances[0].account("c").spent_nanos(), (2 * PRICE).into());
}

/// The visitor forwards all that it has, and leaves. Then the other rebuilds Redis, before and after its next fold.
fn rebuilt_after_a_visit(world: &World, staying: Instance, visitor: Machine) -> [i64; 2] {
    // A crash after the forwarding must not hide that it happened.
    drop(world.boot(&visitor));
    wait_until_forwarded(&visitor);
    let mut instances = [staying, world.boot(&visitor)];
    world.calm(&mut instances);
    let [staying, leaving] = instances;
    leaving.syncer.leave();
    visitor.store.close();
    let mut instances = [staying];
    let before = rebuilt(world, &mut instances);
    let_days_pass(world, &mut instances);
    [before, rebuilt(world, &mut instances)]
}

fn with_a_purchase_that_retention_has_deleted(world: &World) -> Machine {
    let machine = Machine::new(0, None).with_retention();
    let mut instances = started(world, &machine);
    buy(&mut instances[0]);
    let_days_pass(world, &mut instances);
    let machine = machine.with_retention();
    started(world, &machine);
    wait_until("the folded notices to be deleted", || machine.count("notices") == 0);
    machine
}

#[test]
fn what_retention_deleted_before_the_turn_to_postgresql_still_counts_once_for_all() {
    let (world, postgres) = (world(), Postgres::start());
    let machine = with_a_purchase_that_retention_has_deleted(&world);
    // One more that is folded but kept, and one that is not folded.
    let mut machine = machine.with_database(None);
    let mut instances = started(&world, &machine);
    buy(&mut instances[0]);
    let_days_pass(&world, &mut instances);
    buy(&mut instances[0]);

    for _ in 0..2 {
        machine = machine.with_database(Some(postgres.url()));
        instances = [world.boot(&machine)];
        assert_eq!(rebuilt(&world, &mut instances), 3);
        let_days_pass(&world, &mut instances);
    }
    assert_eq!(rebuilt(&world, &mut started(&world, &Machine::new(0, Some(postgres.url())))), 3);
}

#[test]
fn a_turn_to_postgresql_that_fails_halfway_can_only_be_repeated() {
    let (world, postgres) = (world(), Postgres::start());
    let machine = with_a_purchase_that_retention_has_deleted(&world);

    // A table of another version stops the start after the totals are carried over.
    drop(world.boot(&Machine::new(0, Some(postgres.url()))));
    postgres.sql("UPDATE bidloop_schema SET version = 2 WHERE name = 'pauses'");
    let machine = machine.with_database(Some(postgres.url()));
    assert!(world.try_to_boot(&machine).is_err());
    assert_eq!(machine.count("totals"), 0);
    let machine = machine.with_database(None);
    assert!(world.try_to_boot(&machine).err().expect("a refusal").to_string().contains("give --database"));
    postgres.sql("UPDATE bidloop_schema SET version = 1");
    let machine = machine.with_database(Some(postgres.url()));
    assert_eq!(rebuilt(&world, &mut [world.boot(&machine)]), 1);
}

#[test]
fn an_instance_that_has_bid_with_postgresql_does_not_start_without_it() {
    let (world, postgres) = (world(), Postgres::start());
    let unused = Machine::new(0, Some(postgres.url()));
    drop(world.boot(&unused));
    let machine = unused.with_database(None);
    drop(world.boot(&machine));

    let machine = machine.with_database(Some(postgres.url()));
    buy(&mut started(&world, &machine)[0]);
    let machine = machine.with_database(None);
    assert!(world.try_to_boot(&machine).err().expect("a refusal").to_string().contains("give --database"));
    drop(world.boot(&machine.with_database(Some(postgres.url()))));
}
