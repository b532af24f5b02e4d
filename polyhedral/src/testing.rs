//! A short notation for SCoPs in tests.

use crate::isl::{Dim, Map, Schedule, Set, UnionMap};
use crate::mix::{Mix, Operations};
use crate::reduction::Operator;
use crate::scop::{
    Access, AccessKind, Array, ArrayId, Kill, Parts, Scop, Statement, Storage, Update,
};

/// A domain, a source time and a body.
type Line<'a> = (&'a str, &'a str, &'a str);

/// Builds a SCoP.
///
/// - In a time, a number is a position in a sequence, and an iterator a loop, perhaps `parallel`.
/// - A body is `W[..] = R[..]; R[..]`, with `?=` for a may-write and `+=` for a reduction. A last
///   subscript of `?` depends on data. A statement named `kill` is one, of `W`.
/// - A `+` after the first read says that the others are added to it.
/// - Elements have 4 bytes, and arrays whose name starts with `dead` are dead afterwards.
pub(crate) fn scop(lines: &[Line]) -> Scop {
    let (mut arrays, mut statements, mut kills) = (Vec::new(), Vec::new(), Vec::new());
    for &(text, _, body) in lines {
        let domain = Set::parse(&braced(text)).unwrap();
        let (target, sources) = body.split_once('=').unwrap();
        let (is_step, sources) = (sources.contains(" +;"), &sources.replace(" +;", ";"));
        let reduction = target.ends_with('+').then_some(Operator::Add);
        let write = if target.contains('?') {
            AccessKind::MayWrite
        } else {
            AccessKind::MustWrite
        };
        let target = target.trim_end_matches(['?', '+']);
        let reads = sources
            .split(';')
            .filter(|source| !source.trim().is_empty());
        let references = reads
            .map(|source| (source, AccessKind::Read, None))
            .chain(reduction.map(|_| (target, AccessKind::Read, reduction)))
            .chain([(target, write, reduction)]);
        let accesses = Vec::from_iter(references.map(|(element, kind, reduction)| {
            let bounded = element.replace("?]", "any] : 0 <= any < 64");
            let function =
                Map::parse(&braced(&format!("{} -> {bounded}", instance(text)))).unwrap();
            let indirect = element
                .contains('?')
                .then(|| function.dim(Dim::Out).unwrap() - 1);
            let array = declare(&mut arrays, &function);
            Access {
                array,
                kind,
                function,
                indirect: indirect.into_iter().collect(),
                reduction,
            }
        }));
        match domain.name().unwrap().unwrap() {
            name if name == "kill" => kills.push(Kill {
                domain,
                array: accesses[0].array,
            }),
            name => statements.push(Statement {
                name,
                domain,
                updates: Vec::from_iter((reduction.is_some() || is_step).then(|| Update {
                    times_read: 1,
                    read: if is_step { 0 } else { accesses.len() - 2 },
                    write: accesses.len() - 1,
                    operator: Operator::Add,
                })),
                mix: Mix {
                    operations: Operations {
                        float: accesses.len() as f64 - 1.0,
                        ..Operations::default()
                    },
                    is_double: false,
                    uses_counters_or_branches: false,
                    chains: vec![
                        Operations {
                            float: 1.0,
                            ..Operations::default()
                        };
                        accesses.len() - 1
                    ],
                },
                accesses,
                operations: 1,
                speculatable: true,
                asserts: false,
                value: None,
                products: None,
            }),
        }
    }
    let domains = braced(&Vec::from_iter(lines.iter().map(|line| line.0)).join("; "));
    let source_order = Schedule::parse(&format!(
        r#"{{ domain: "{domains}"{} }}"#,
        subtree(lines, 0)
    ))
    .unwrap();
    let context = Set::parse(&braced(":")).unwrap();
    Scop::new(
        3,
        Parts {
            context,
            assumptions: Vec::new(),
            arrays,
            statements,
            kills,
            source_order,
        },
    )
    .unwrap()
}

fn instance(domain: &str) -> &str {
    domain.split(" : ").next().unwrap()
}

/// The `child` entry for the times from position `level` on.
fn subtree(lines: &[Line], level: usize) -> String {
    let time = |line: &Line| line.1.split(", ").nth(level).map(str::to_owned);
    let each = |lines: &[Line], part: &dyn Fn(&Line) -> String| {
        Vec::from_iter(lines.iter().map(part)).join("; ")
    };
    let Some(first) = time(&lines[0]) else {
        return String::new();
    };
    if first.parse::<u32>().is_err() {
        let iterator = |line: &Line| time(line).unwrap().replace("parallel", "");
        let member = each(lines, &|line| {
            format!("{} -> [({})]", instance(line.0), iterator(line))
        });
        let flags = format!(
            "permutable: 1, coincident: [{}]",
            u8::from(first.starts_with("parallel"))
        );
        return format!(
            r#", child: {{ schedule: "[{{ {member} }}]", {flags}{} }}"#,
            subtree(lines, level + 1)
        );
    }
    let children = lines
        .chunk_by(|one, next| time(one) == time(next))
        .map(|group| {
            let filter = each(group, &|line| instance(line.0).to_owned());
            format!(
                r#"{{ filter: "{{ {filter} }}"{} }}"#,
                subtree(group, level + 1)
            )
        });
    format!(", child: {{ sequence: [{}] }}", crate::isl::tuple(children))
}

fn braced(contents: &str) -> String {
    format!("[p0, p1, p2] -> {{ {contents} }}")
}

fn declare(arrays: &mut Vec<Array>, function: &Map) -> ArrayId {
    let name = function.name(Dim::Out).unwrap().unwrap();
    ArrayId(
        arrays
            .iter()
            .position(|array| array.name == name)
            .unwrap_or_else(|| {
                let storage = if name.starts_with("dead") {
                    Storage::DeadAfter
                } else {
                    Storage::Live
                };
                let rank = function.dim(Dim::Out).unwrap();
                arrays.push(Array {
                    name,
                    rank,
                    element_bytes: 4,
                    storage,
                    cells: 0,
                });
                arrays.len() - 1
            }),
    )
}

/// Compares relations as sets of pairs, not as text.
#[track_caller]
pub(crate) fn assert_same(found: &UnionMap, expected: &str) {
    let expected = UnionMap::parse(expected).unwrap();
    let only_in = |one: &UnionMap, other: &UnionMap| {
        let maps = one.subtract(other).unwrap().maps().unwrap();
        let maps = maps.iter().filter(|map| !map.is_empty().unwrap());
        maps.map(|map| map.to_text().unwrap()).collect::<Vec<_>>()
    };
    let (extra, missing) = (only_in(found, &expected), only_in(&expected, found));
    assert!(
        extra.is_empty() && missing.is_empty(),
        "extra: {extra:?}, missing: {missing:?}"
    );
}
