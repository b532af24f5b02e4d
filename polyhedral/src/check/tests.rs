use super::*;
use crate::testing::scop;

/// Places `A[i][j] = A[i - 1][j]`, which is parallel in `j` alone.
fn verdict(placement: [&str; 4]) -> Verdict<()> {
    verdict_on("A[i, j] = A[i - 1, j]", placement)
}

fn nest(body: &str) -> Scop {
    scop(&[("S[i, j] : 1 <= i < p0 and 0 <= j < p0", "i, j", body)])
}

fn placed(share: Share, coordinates: [&str; 5]) -> Placement {
    let map = |range: &str| Map::parse(&format!("{{ S[i, j] -> {range} }}")).unwrap();
    let [launch, block, phase, thread, step] = coordinates.map(map);
    Placement {
        statement: StmtId(0),
        share,
        accesses: None,
        launch,
        block,
        phase,
        thread,
        step,
    }
}

fn verdict_on(body: &str, [launch, block, thread, step]: [&str; 4]) -> Verdict<()> {
    check(
        &nest(body),
        &[placed(Share::Whole, [launch, block, "[]", thread, step])],
    )
}

fn fault_of(verdict: Verdict<()>) -> Option<Fault> {
    verdict.unwrap().err().map(|rejection| match rejection {
        Rejection::Dependence(fault, _) => fault,
        other => panic!("{other}"),
    })
}

fn fault_in(body: &str, placements: &[Placement]) -> Option<Fault> {
    fault_of(check(&nest(body), placements))
}

fn fault(placement: [&str; 4]) -> Option<Fault> {
    fault_of(verdict(placement))
}

fn is_not_once(verdict: Verdict<()>) -> bool {
    verdict == Ok(Err(Rejection::NotOnce("S".into())))
}

#[test]
fn accepts_the_carrying_loop_on_the_host_or_in_the_thread() {
    assert_eq!(fault(["[i]", "[floor(j/32)]", "[j mod 32]", "[]"]), None);
    assert_eq!(fault(["[]", "[floor(j/32)]", "[j mod 32]", "[i]"]), None);
}

#[test]
fn names_each_kind_of_fault() {
    assert_eq!(fault(["[-i]", "[j]", "[]", "[]"]), Some(Fault::Reordered));
    assert_eq!(fault(["[]", "[j]", "[]", "[-i]"]), Some(Fault::Reordered));
    assert_eq!(
        fault(["[]", "[floor(i/32)]", "[j]", "[i]"]),
        Some(Fault::RaceAcrossBlocks)
    );
    assert_eq!(
        fault(["[]", "[j]", "[i mod 2]", "[i]"]),
        Some(Fault::RaceAcrossThreads)
    );
    assert_eq!(fault(["[]", "[j]", "[]", "[]"]), Some(Fault::Simultaneous));
}

#[test]
fn updates_may_swap_but_only_atomic_ones_may_race() {
    let fault = |body, placement| fault_of(verdict_on(body, placement));
    assert_eq!(fault("A[j] +=", ["[-i]", "[j]", "[]", "[]"]), None);
    assert_eq!(
        fault("A[j] +=", ["[]", "[j]", "[i]", "[]"]),
        Some(Fault::RaceAcrossThreads)
    );
    assert_eq!(fault("A[?] +=", ["[]", "[j]", "[i]", "[]"]), None);
}

#[test]
fn shows_two_instances() {
    let violation = verdict(["[-i]", "[j]", "[]", "[]"])
        .unwrap()
        .unwrap_err()
        .to_string();
    assert!(
        violation.starts_with("in the source S[1, 0] writes A[1, 0] before S[2, 0] reads it"),
        "{violation}"
    );
    assert!(
        violation.ends_with("but the schedule swaps them"),
        "{violation}"
    );
}

#[test]
fn refuses_a_dropped_or_repeated_instance() {
    assert!(is_not_once(verdict(["[i] : i > 1", "[j]", "[]", "[]"])));
    assert!(is_not_once(verdict([
        "[i]",
        "[j]",
        "[t] : 0 <= t <= 1",
        "[]"
    ])));
}

#[test]
fn a_barrier_orders_the_threads_of_one_block_only() {
    let fault = |block, phase| {
        let placement = placed(Share::Whole, ["[]", block, phase, "[j]", "[]"]);
        fault_in("A[i, j] = A[i - 1, j + 1]", &[placement])
    };
    assert_eq!(fault("[]", "[i]"), None);
    assert_eq!(fault("[]", "[-i]"), Some(Fault::Reordered));
    assert_eq!(fault("[]", "[floor(i/2)]"), Some(Fault::RaceAcrossThreads));
    assert_eq!(fault("[floor(j/32)]", "[i]"), Some(Fault::RaceAcrossBlocks));
}

#[test]
fn a_block_must_recompute_its_whole_halo() {
    let fault = |halo: &str| {
        let block = format!("[b] : 32b <= j < 32b + 32 + {halo}");
        let placement = placed(
            Share::Recomputed,
            ["[floor(i/4)]", &block, "[i]", "[j]", "[]"],
        );
        fault_in("A[i, j] = A[i - 1, j + 1]", &[placement])
    };
    assert_eq!(fault("3 - (i mod 4)"), None);
    assert_eq!(fault("3"), Some(Fault::NotRecomputed));
    assert_eq!(fault("0"), Some(Fault::NotRecomputed));
}

#[test]
fn terms_may_be_summed_anywhere_before_their_update() {
    let terms = |launch| placed(Share::Terms, [launch, "[i, j]", "[]", "[]", "[]"]);
    let update = |block| placed(Share::Update, ["[1]", block, "[]", "[]", "[]"]);
    let body = "A[j] += B[i, j]";
    assert_eq!(fault_in(body, &[terms("[0]"), update("[j]")]), None);
    let racing = [terms("[0]"), update("[i]")];
    assert_eq!(fault_in(body, &racing), Some(Fault::RaceAcrossBlocks));
    assert!(is_not_once(check(
        &nest(body),
        &[terms("[1]"), update("[j]")]
    )));
    assert!(is_not_once(check(&nest(body), &[terms("[0]")])));
    assert!(is_not_once(check(&nest(body), &[update("[j]")])));
}
