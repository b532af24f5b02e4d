//! What mbarriers order, and how waits on them end.

use crate::harness::{Failure, Gpu, counters, kernel, shape};

/// Runs `first` in warp 0 and `second` in warp 1, with an mbarrier that expects `count` arrivals.
/// `%r1` is the address of the lane's word of shared memory, `%d1` of global memory, and `%p1`
/// holds in lane 0.
fn run(name: &str, count: u32, first: &str, second: &str) -> Result<Vec<u32>, Failure> {
    let body = format!(
        ".shared .b64 bar; .shared .b32 words[32];
         mov.u32 %r0, %laneid; mov.u32 %r1, words; mad.lo.u32 %r1, %r0, 4, %r1;
         mad.wide.u32 %d1, %r0, 4, %out; elect.sync _|%p1, -1; setp.eq.u32 %p0, %t, 0;
         @%p0 mbarrier.init.shared.b64 [bar], {count};
         bar.sync 0; setp.ge.u32 %p0, %t, 32; @%p0 bra second;
         {first} exit;
         second: {second} exit;"
    );
    let gpu = Gpu::load(&kernel(name, &body));
    let out = gpu.array(&Vec::from_iter(100..132u32));
    gpu.try_run(name, shape(1, 64), &[out.address])?;
    Ok(out.read())
}

const WAIT: &str = "{ again: mbarrier.try_wait.parity.shared.b64 %p2, [bar], 0; @!%p2 bra again; }";
const ARRIVE: &str = "mbarrier.arrive.shared.b64 _, [bar];";
const WRITE: &str = "st.shared.b32 [%r1], %r0;";
const READ: &str = "ld.shared.b32 %r2, [%r1]; st.global.b32 [%d1], %r2;";

#[test]
fn an_arrival_releases_what_its_thread_knows() {
    let (read, lanes) = (&format!("{WAIT} {READ}"), Vec::from_iter(0..32));
    let all = format!("{WRITE} {ARRIVE}");
    assert_eq!(run("all_arrive", 32, read, &all).unwrap(), lanes);
    let one = format!("{WRITE} bar.warp.sync -1; @%p1 {ARRIVE}");
    assert_eq!(run("one_arrives", 1, read, &one).unwrap(), lanes);
    let in_global = format!("st.global.b32 [%d1], 5; {all}");
    assert_eq!(run("global_ordered", 32, read, &in_global).unwrap(), lanes);
    let by_state = "mbarrier.arrive.shared.b64 %d2, [bar];
        again: mbarrier.test_wait.shared.b64 %p2, [bar], %d2; @!%p2 bra again;";
    assert_eq!(
        run("by_state", 64, &format!("{by_state} {READ}"), &all).unwrap(),
        lanes
    );
    let copy = "cp.async.ca.shared.global [%r1], [%d1], 4;
        cp.async.mbarrier.arrive.noinc.shared.b64 [bar];";
    let add =
        format!("{WAIT} ld.shared.b32 %r2, [%r1]; add.u32 %r2, %r2, -100; st.b32 [%d1], %r2;");
    assert_eq!(run("after_copies", 32, &add, copy).unwrap(), lanes);
}

#[test]
fn mistakes_with_an_mbarrier_fail_the_launch() {
    let read = &*format!("{WAIT} {READ}");
    let sleep = "again: nanosleep.u32 20; mbarrier.test_wait.parity.shared.b64 %p2, [bar], 0;
        @!%p2 bra again;";
    for (count, first, second, phrase) in [
        (
            1,
            read,
            &*format!("{WRITE} @%p1 {ARRIVE}"),
            "a write by thread 33",
        ),
        (32, read, &format!("{ARRIVE} {WRITE}"), "data race"),
        (32, &format!("{WRITE} {ARRIVE}"), READ, "data race"),
        (33, WAIT, ARRIVE, "lacks 1 of 33 arrivals"),
        (1, sleep, WAIT, "deadlock"),
        (0, "", "", "count of 0"),
        (
            1,
            "@%p1 mbarrier.arrive.shared.b64 _, [bar], 2;",
            "",
            "2 more arrive",
        ),
        (
            1,
            "@%p1 mbarrier.arrive.noComplete.shared.b64 %d2, [bar], 1;",
            "",
            "completes the phase",
        ),
        (
            1,
            "@%p1 mbarrier.expect_tx.shared.b64 [bar], 1048576;",
            "",
            "past the limit",
        ),
        (
            1,
            &format!("@%p1 mbarrier.inval.shared.b64 [bar]; @%p1 {ARRIVE}"),
            "",
            "not initialised",
        ),
        (
            1,
            "mbarrier.arrive.b64 _, [%out];",
            "",
            "must be in shared memory",
        ),
    ] {
        let failure = run("mistaken_mbarrier", count, first, second).expect_err(phrase);
        assert!(failure.message.contains(phrase), "{phrase}: {failure:?}");
    }
}

#[test]
fn a_wait_fails_when_nothing_else_can_run() {
    let test = "mbarrier.test_wait.parity.shared.b64 %p2, [bar], 0;
        selp.u32 %r2, 1, 0, %p2; st.global.b32 [%d1], %r2;";
    assert_eq!(run("test_once", 1, test, "").unwrap(), [0; 32]);
}

#[test]
fn the_span_runs_through_an_mbarrier() {
    let work = "add.u32 %r3, %r3, 1;".repeat(100);
    let (after, before) = (format!("{WAIT} {work}"), format!("{work} {ARRIVE}"));
    run("waiter_first", 32, &after, &before).unwrap();
    run("waiter_last", 32, &before, &after).unwrap();
    let [first, last] = ["waiter_first", "waiter_last"].map(counters);
    assert_eq!(
        (first.span, first.instructions),
        (last.span, last.instructions)
    );
    assert!((200..220).contains(&first.span), "{}", first.span);
}
