//! A short notation for SCoPs in tests.

use crate::isl::{Dim, Map, Schedule, Set, UnionMap};
use crate::scop::{Access, AccessKind, Array, ArrayId, Scop, Statement, Storage};

/// Builds a SCoP from `(domain, source time, body)`. A body is `W[..] = R[..]; R[..]`, with `?=`
/// for a may-write. Elements have 4 bytes, and arrays whose name starts with `dead` are dead after.
pub(crate) fn scop(statements: &[(&str, &str, &str)]) -> Scop {
    let mut arrays: Vec<Array> = Vec::new();
    let (mut built, mut domains) = (Vec::new(), Vec::new());
    for &(domain, _, body) in statements {
        let instance = domain.split(" : ").next().unwrap();
        let (target, sources) = body.split_once('=').unwrap();
        let write = match target.strip_suffix('?') {
            Some(target) => (target, AccessKind::MayWrite),
            None => (target, AccessKind::MustWrite),
        };
        let reads = sources
            .split(';')
            .filter(|source| !source.trim().is_empty());
        let references = reads
            .map(|source| (source, AccessKind::Read))
            .chain([write]);
        let accesses = references.map(|(element, kind)| {
            let function = Map::parse(&braced(&format!("{instance} -> {element}"))).unwrap();
            Access {
                array: declare(&mut arrays, &function),
                kind,
                function,
            }
        });
        built.push(Statement {
            name: instance.split('[').next().unwrap().to_owned(),
            domain: Set::parse(&braced(domain)).unwrap(),
            accesses: accesses.collect(),
            operations: 1,
            speculatable: true,
        });
        domains.push(domain);
    }
    let members = (0..statements[0].1.split(',').count()).map(|member| {
        let parts = statements.iter().map(|(domain, time, _)| {
            let instance = domain.split(" : ").next().unwrap();
            format!("{instance} -> [({})]", time.split(',').nth(member).unwrap())
        });
        format!("{{ {} }}", parts.collect::<Vec<_>>().join("; "))
    });
    let tree = format!(
        r#"{{ domain: "{}", child: {{ schedule: "[{}]" }} }}"#,
        braced(&domains.join("; ")),
        crate::isl::tuple(members)
    );
    let context = Set::parse(&braced(":")).unwrap();
    Scop::new(3, context, arrays, built, Schedule::parse(&tree).unwrap()).unwrap()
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
