use super::TreeError::*;
use super::*;
use crate::testing::assert_same;

const BOX: &str = "0 <= i, j < 64";

/// `for i, j { S; T }`, at the band.
fn band() -> Node {
    let root = Node::from_domain(&format!("{{ S[i, j] : {BOX}; T[i, j] : {BOX} }}")).unwrap();
    let body = root
        .child(0)
        .unwrap()
        .insert_sequence(&["{ S[i, j] }", "{ T[i, j] }"])
        .unwrap();
    let members =
        "[{ S[i, j] -> [(i)]; T[i, j] -> [(i)] }, { S[i, j] -> [(j)]; T[i, j] -> [(j)] }]";
    body.insert_partial_schedule(members).unwrap()
}

fn at(path: &[usize]) -> Node {
    path.iter()
        .fold(band(), |node, &index| node.child(index).unwrap())
}

/// Compares the whole tree's times, where `#` is 0 for `S` and 1 for `T`.
#[track_caller]
fn assert_times(node: Result<Node>, times: &str) {
    let schedule = node.unwrap().schedule().unwrap();
    let instances = band().instances().unwrap();
    let each = |name, number| format!("{name}[i, j] -> [{}] : {BOX}", times.replace('#', number));
    let found = schedule
        .get_map()
        .unwrap()
        .intersect_domain(&instances)
        .unwrap();
    assert_same(
        &found,
        &format!("{{ {}; {} }}", each("S", "0"), each("T", "1")),
    );
}

#[track_caller]
fn assert_fails<T: fmt::Debug>(result: Result<T>, expected: TreeError) {
    assert_eq!(result.unwrap_err(), expected);
}

#[test]
fn a_cursor_finds_its_relatives() {
    let first = at(&[0, 0]);
    let second = first.next_sibling().unwrap();
    assert_eq!(
        (first.kind(), second.child_position()),
        (Ok(Kind::Filter), Ok(1))
    );
    assert_eq!(second.previous_sibling().unwrap().child_position(), Ok(0));
    let leaf = second.child(0).unwrap();
    assert_eq!((leaf.tree_depth(), leaf.schedule_depth()), (Ok(4), Ok(2)));
    assert_eq!(
        leaf.shared_ancestor(&first).unwrap().kind(),
        Ok(Kind::Sequence)
    );
    assert_eq!(leaf.ancestor(3).unwrap().kind(), Ok(Kind::Band));
    assert_eq!(leaf.root().unwrap().kind(), Ok(Kind::Domain));
    let prefix = UnionMap::parse(&leaf.prefix_schedule().unwrap()).unwrap();
    let prefix = prefix.intersect_domain(&UnionSet::parse(&leaf.domain().unwrap()).unwrap());
    assert_same(
        &prefix.unwrap(),
        &format!("{{ T[i, j] -> [i, j] : {BOX} }}"),
    );
}

#[test]
fn each_band_transformation_has_its_formula() {
    assert_times(
        band().tile(&[8, 4]),
        "i - i mod 8, j - j mod 4, i mod 8, j mod 4, #",
    );
    assert_times(band().permute(&[1, 0]), "j, i, #");
    assert_times(band().scale(&[2, 3]), "2i, 3j, #");
    assert_times(band().scale_down(&[2, 1]), "floor(i / 2), j, #");
    assert_times(band().modulo(&[5, 64]), "i mod 5, j, #");
    let skew = "[{ S[i, j] -> [(0)]; T[i, j] -> [(1)] }, { S[i, j] -> [(i)]; T[i, j] -> [(i)] }]";
    assert_times(band().shift(skew), "i + #, j + i, #");
    assert_times(band().sink(), "#, i, j");
    assert_times(
        band().split(1).and_then(|upper| upper.child(0)?.sink()),
        "i, #, j",
    );
}

#[test]
fn a_permutation_moves_the_marks_with_their_loops() {
    let text = r#"{ domain: "{ S[i, j] }", child: {
        schedule: "[{ S[i, j] -> [(i)] }, { S[i, j] -> [(j)] }]", permutable: 1, coincident: [1, 0] } }"#;
    let permuted = Node::parse(text)
        .unwrap()
        .child(0)
        .unwrap()
        .permute(&[1, 0])
        .unwrap();
    assert_eq!(
        (permuted.coincidence(), permuted.is_permutable()),
        (Ok(vec![false, true]), Ok(true))
    );
}

#[test]
fn what_is_inserted_can_be_deleted_and_survives_printing() {
    let body = at(&[0]);
    for (node, kind) in [
        (body.insert_mark("kernel"), Kind::Mark),
        (body.insert_filter("{ S[i, j]; T[i, j] }"), Kind::Filter),
        (body.insert_guard("{ [i, j] : i >= 0 }"), Kind::Guard),
        (body.insert_context("{ [i, j] : j >= 0 }"), Kind::Context),
    ] {
        let reread = Node::parse(&node.unwrap().to_text().unwrap()).unwrap();
        let node = reread.child(0).unwrap().child(0).unwrap();
        assert_eq!(node.kind(), Ok(kind));
        assert_times(node.delete(), "i, j, #");
    }
}

#[test]
fn subtrees_are_cut_spliced_grouped_and_grafted() {
    assert_times(at(&[0]).cut(), "i, j");
    let halves = ["{ S[i, j] : j < 9 }", "{ S[i, j] : j >= 9 }"];
    assert_eq!(
        at(&[0, 0, 0]).insert_set(&halves).unwrap().kind(),
        Ok(Kind::Set)
    );
    let nested = at(&[0, 0, 0]).insert_sequence(&halves).unwrap();
    assert_eq!(
        nested.ancestor(2).unwrap().splice(0).unwrap().child_count(),
        Ok(3)
    );

    let grouped = at(&[0]).group("Body").unwrap();
    assert_eq!(grouped.parent().unwrap().kind(), Ok(Kind::Expansion));
    assert!(grouped.root().unwrap().domain().unwrap().contains("Body["));
    assert_times(Ok(grouped), "i, j, #");

    let grafted = at(&[0]).graft_before("{ [i, j] -> Load[i, j] }").unwrap();
    let text = grafted
        .graft_after("{ [i, j] -> Store[i, j] }")
        .unwrap()
        .to_text()
        .unwrap();
    let order =
        ["Load", "S", "Store"].map(|name| text.rfind(&format!("filter: \"{{ {name}[")).unwrap());
    assert!(order.is_sorted(), "{text}");
}

#[test]
fn a_move_off_the_tree_is_an_error() {
    let root = band().root().unwrap();
    assert_fails(root.parent(), NoParent);
    assert_fails(root.child_position(), NoParent);
    assert_fails(root.next_sibling(), NoParent);
    assert_fails(root.insert_mark("above"), NoParent);
    assert_fails(root.delete(), NoParent);
    assert_fails(band().ancestor(usize::MAX), NoParent);
    assert_fails(band().child(1), NoChild(1));
    assert_fails(at(&[0, 0]).previous_sibling(), NoSibling);
    assert_fails(at(&[0, 1]).next_sibling(), NoSibling);
}

#[test]
fn only_a_band_is_transformed_and_only_a_sequence_spliced() {
    let sequence = at(&[0]);
    for result in [
        sequence.tile(&[2]),
        sequence.split(1),
        sequence.permute(&[0]),
        sequence.shift("[]"),
        sequence.sink(),
    ] {
        assert_fails(result, NotABand(Kind::Sequence));
    }
    assert_fails(band().splice(0), NotASequence(Kind::Band));
    assert_fails(sequence.splice(0), NotASequence(Kind::Leaf));
    assert_fails(sequence.delete(), NotOneChild(2));
}

#[test]
fn operands_must_fit_the_node() {
    for result in [
        band().tile(&[4]),
        band().scale(&[4]),
        band().permute(&[0]),
        band().shift("[{ S[i, j] -> [(1)] }]"),
        at(&[0]).insert_guard("{ [i] }"),
        at(&[0]).insert_context("{ [i] }"),
        at(&[0]).graft_before("{ [i] -> Load[i] }"),
    ] {
        assert_fails(
            result,
            MismatchedSpaces {
                expected: 2,
                found: 1,
            },
        );
    }
    for result in [
        band().modulo(&[0, 1]),
        band().split(2),
        band().permute(&[1, 1]),
        band().insert_set(&[]),
    ] {
        assert!(matches!(result, Err(OutOfRange(_))), "{result:?}");
    }
    for result in [
        band().insert_filter("{ S[ }"),
        band().insert_mark("two \"words\""),
    ] {
        assert!(matches!(result, Err(Isl(_))), "{result:?}");
    }
}

#[test]
fn the_loops_around_an_anchored_subtree_cannot_change() {
    let guarded = at(&[0]).insert_guard("{ [i, j] : i < j }").unwrap();
    let band = guarded.parent().unwrap();
    for result in [
        band.tile(&[2, 2]),
        band.permute(&[1, 0]),
        band.sink(),
        band.delete(),
        guarded.insert_partial_schedule("[{ S[i, j] -> [(0)]; T[i, j] -> [(0)] }]"),
    ] {
        assert_fails(result, Anchored);
    }
}

#[test]
fn a_sequence_keeps_its_filters() {
    let filter = at(&[0, 0]);
    for result in [
        filter.insert_mark("between"),
        filter.cut(),
        filter.delete(),
        filter.group("Body"),
    ] {
        assert_fails(result, BetweenSequenceAndFilter);
    }
}

#[test]
fn a_changed_tree_is_another_tree() {
    let before = band();
    let after = before.scale(&[1, 1]).unwrap();
    assert_fails(before.shared_ancestor(&after), DifferentTrees);
}

#[test]
fn malformed_text_is_an_error_with_its_place() {
    let deep = format!("domain: \"{}", "(".repeat(100_000));
    for (text, place) in [
        ("domain: 3", 8),
        ("3: \"{ S[] }\"", 0),
        ("domain: \"{ S[ }\"", 8),
        ("domain: \"{ S[] }\"\nchild:\n  band: 1", 27),
        ("domain: \"{ S[] }\"\nchild:\n  permutable: 1 1", 41),
        ("child:\n  mark: \"no domain\"", 0),
        ("", 0),
        (&deep, 265),
    ] {
        let error = Node::parse(text).unwrap_err();
        assert!(
            matches!(error, Syntax { offset, .. } if offset == place),
            "{error:?}"
        );
    }
}

#[test]
fn no_damage_to_the_text_of_a_tree_crashes_its_reader() {
    let text = at(&[0]).insert_mark("body").unwrap().to_text().unwrap();
    let mut read = 0;
    for cut in 0..text.len() {
        for filler in ["", "7", "\"", "\n", "{", "- ", "child: "] {
            let damaged = format!("{}{filler}{}", &text[..cut], &text[cut + 1..]);
            read += usize::from(Node::parse(&damaged).is_ok());
        }
    }
    assert!((1..3 * text.len()).contains(&read), "{read}");
}
