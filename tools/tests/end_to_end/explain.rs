//! `polyacc explain`, schedule files, and the options that steer the mapper.

use serde_json::Value as Json;

use crate::support::{Folder, for_each, programs, project};

fn nests() -> Folder {
    Folder::with_input(project("test/explain/nests.mlir"))
}

fn json(folder: &Folder, options: &str) -> Json {
    let output = folder
        .polyacc(&format!("explain input.mlir --format json {options}"))
        .succeeds();
    serde_json::from_str(&output.stdout).unwrap()
}

/// One field of each item of a list.
fn each(list: &Json, field: &str) -> Vec<Json> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

#[test]
fn the_json_describes_a_reduction_and_its_kernel() {
    let found = json(&nests(), "--only row_sums");
    let scop = &found["scops"][0];
    assert_eq!(
        (&scop["function"], &scop["offloaded"]),
        (&"row_sums".into(), &true.into())
    );
    assert!(
        scop["run_condition"]
            .as_str()
            .unwrap()
            .contains("device_is_expected_to_win()")
    );
    assert_eq!(each(&scop["reductions"], "operator"), ["add"]);
    assert!(!scop["kills"].as_array().unwrap().is_empty());
    assert_eq!(each(&scop["kernels"], "name"), ["row_sums_0"]);
    assert!(scop["kernels"][0]["registers"].as_u64().unwrap() > 4);
    let loops = Vec::from_iter(
        scop["loops"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|each| each["reduction_parallel"] == true),
    );
    let [sum] = loops[..] else { panic!("{scop:#}") };
    for flag in [
        "innermost",
        "parallel",
        "innermost_parallel",
        "executed_in_parallel",
    ] {
        assert_eq!(sum[flag], true, "{flag}");
    }
    assert_eq!(
        (
            &sum["outermost_parallel"],
            &sum["minimal_dependence_distance"]
        ),
        (&false.into(), &Json::Null)
    );
    assert_eq!(sum["broken_reductions"].as_array().unwrap().len(), 1);
    assert_eq!(found["counts"]["reduction_parallel"], 1);
    assert!(scop.get("dependences").is_none());
    let asked = json(&nests(), "--only row_sums --show dependences");
    assert!(each(&asked["scops"][0]["dependences"], "kind").contains(&"reduction".into()));
}

/// Each case has a comment `// remark: REASON | ADVICE` on the line that it is about.
#[test]
fn each_sequential_loop_has_its_reason_and_what_would_change_it() {
    let folder = nests();
    let (source, found) = (folder.read("input.mlir"), json(&folder, "--fp strict"));
    let mut expected = 0;
    for (line, text) in (1..).zip(source.lines()) {
        let Some((_, wanted)) = text.split_once("// remark: ") else {
            continue;
        };
        let (reason, advice) = wanted.split_once(" | ").unwrap();
        let says = |remark: &Json, field: &str, part| {
            remark[field]
                .as_str()
                .is_some_and(|whole| whole.contains(part))
        };
        let matches = |remark: &Json| {
            remark["line"] == line
                && says(remark, "reason", reason)
                && says(remark, "advice", advice)
                && remark["source"] == text.trim()
        };
        assert!(
            found["remarks"].as_array().unwrap().iter().any(matches),
            "line {line}: {:#}",
            found["remarks"]
        );
        expected += 1;
    }
    assert_eq!(expected, 6);
}

#[test]
fn the_summary_fits_a_screen_and_the_rest_comes_on_request() {
    let folder = Folder::with_input(project("examples/matmul.mlir"));
    let summary = folder
        .polyacc("explain input.mlir --only matmul")
        .succeeds()
        .prints("runs on the GPU")
        .prints("copied in and out");
    assert!(summary.stdout.lines().count() <= 30, "{}", summary.stdout);
    let all = folder
        .polyacc("explain input.mlir --only matmul --show all")
        .succeeds();
    let parts = [
        "dependences:",
        "schedule tree:",
        "#pragma omp parallel for",
        "copy_in(",
        "<<<",
        "__syncthreads()",
    ];
    parts.into_iter().fold(all, |all, part| {
        assert!(!summary.stdout.contains(part), "{part}");
        all.prints(part)
    });
}

#[test]
fn every_case_is_explained_and_its_trees_read_back_to_the_same_kernels() {
    for_each(programs(&project("test/cases")), |file| {
        let folder = Folder::with_input(file);
        let trees = folder
            .polyacc("explain input.mlir --format schedule")
            .succeeds()
            .stdout;
        folder.write("trees.yaml", trees);
        let [own, given] = ["", "--schedule trees.yaml"].map(|option| json(&folder, option));
        assert!(
            !own.to_string().contains("the explanation is incomplete"),
            "{own:#}"
        );
        let strategies = |found: &Json| {
            Vec::from_iter(
                each(&found["scops"], "kernels")
                    .iter()
                    .map(|kernels| each(kernels, "strategy")),
            )
        };
        assert_eq!(strategies(&own), strategies(&given));
    });
}

const HEADER: &str = "polyacc-schedule: 1\n---\nfunction: down\nscop: 0\n";
const DOMAIN: &str = "domain: \"[p0] -> { S0[i, j] : 0 < i < p0 and 0 <= j < p0 }\"\n";

fn band(members: &[&str]) -> String {
    let members = Vec::from_iter(
        members
            .iter()
            .map(|member| format!("{{ S0[i, j] -> [({member})] }}")),
    );
    format!(
        "{HEADER}{DOMAIN}child:\n  schedule: \"[{}]\"\n",
        members.join(", ")
    )
}

#[test]
fn a_legal_schedule_is_followed_however_its_file_is_saved() {
    let (folder, tiled) = (nests(), band(&["floor(j/4)", "i", "j"]));
    let wide = Vec::from_iter(
        "\u{feff}"
            .encode_utf16()
            .chain(tiled.encode_utf16())
            .flat_map(u16::to_le_bytes),
    );
    let latin = [b"# caf\xe9\n", tiled.as_bytes()].concat();
    for bytes in [
        tiled.clone().into(),
        format!("\u{feff}{}", tiled.replace('\n', "\r\n")).into(),
        wide,
        latin,
    ] {
        folder.write("trees.yaml", bytes);
        folder
            .polyacc("explain input.mlir --only down --schedule trees.yaml --show ast")
            .succeeds()
            .prints("4 * c0");
    }
    folder
        .polyacc("verify input.mlir --only down --schedule trees.yaml --device emulator")
        .succeeds();
}

#[test]
fn a_bad_schedule_is_refused_at_its_place() {
    let deep = format!("{HEADER}{DOMAIN}{}", "child: {".repeat(100_000));
    let folder = nests();
    for (text, message) in [
        (
            band(&["-i", "j"]),
            "5:1: error: the schedule is refused: in the source S0[1, 0] writes A[1, 0] before S0[2, 0] reads it",
        ),
        (
            band(&["j"]),
            "5:1: error: the schedule is refused: the schedule does not give each instance of `S0` a time",
        ),
        (
            band(&["i", "j"]).replace("0 < i", "1 < i"),
            "it leaves out instances of `S0`",
        ),
        (
            band(&["i + n", "j"]).replace("\"[{", "\"[n] -> [{"),
            "`n` is not a parameter",
        ),
        (
            band(&["i +", "j"]),
            "7:13: error: expected a list of functions",
        ),
        (
            format!("{HEADER}domain: 3"),
            "5:9: error: expected a set of instances in double quotes",
        ),
        (deep, "nested more than 256 deep"),
        (HEADER.into(), "2:1: error: this entry has no tree"),
        (
            band(&["i", "j"]).replace("scop: 0", "scop: first"),
            "4:7: error: expected the SCoP's number",
        ),
        (
            band(&["i", "j"]).replace(": 1\n", ": 3\n"),
            "1:1: error: this release reads schedule files of version 1 or 2, not 3",
        ),
        (String::new(), "1:1: error: expected `polyacc-schedule: 1`"),
    ] {
        folder.write("trees.yaml", text);
        let output = folder
            .polyacc("compile input.mlir --only down --schedule trees.yaml -o out.ptx")
            .exits(1);
        assert_eq!(
            output
                .says("trees.yaml:")
                .says(message)
                .stderr
                .lines()
                .count(),
            1
        );
    }
    folder
        .polyacc("explain input.mlir --schedule missing.yaml")
        .exits(1)
        .says("cannot read the schedule file");
    folder.write("trees.yaml", band(&["i", "j"]).replace("down", "dwon"));
    folder
        .polyacc("explain input.mlir --schedule trees.yaml")
        .succeeds()
        .says("SCoP 0 of `dwon`, but no such SCoP");
    assert!(!folder.path("out.ptx").exists());
}

#[test]
fn options_change_the_kernels_and_not_the_answer() {
    let cases = [
        (
            "product-f64",
            "--disable tensor-cores --tile 32x64",
            "contraction: tiles of 64x32, 4x8 per thread;",
        ),
        (
            "product-f64",
            "--tile 32x32 --shared-bytes 16000",
            "on tensor cores",
        ),
        (
            "product-f32",
            "--shared-bytes 0 --block-size 64",
            "parallel: tiles of 32x2x1; registers",
        ),
        ("stencil", "--time-tile 2", "stencil: 2 steps at a time"),
        (
            "elimination",
            "--wavefront-tile 8 --block-size 32",
            "wavefront: tiles of 8x8x8",
        ),
        ("softmax", "--block-size 1024", "row pipeline: 1024 threads"),
        (
            "softmax",
            "--disable row-pipeline,reduction",
            "parallel: tiles of 64",
        ),
    ];
    for_each(
        cases.map(|case| (format!("{case:?}"), case)),
        |(nest, options, strategy)| {
            let folder = Folder::with_input(project(&format!("bench/nests/{nest}.mlir")));
            let kernels = &json(&folder, options)["scops"][0]["kernels"];
            assert!(
                kernels.to_string().contains(strategy),
                "{:?}",
                each(kernels, "strategy")
            );
            if let Some((_, budget)) = options.split_once("--shared-bytes ") {
                let bytes = each(&kernels[0]["shared"], "bytes")
                    .into_iter()
                    .map(|bytes| bytes.as_u64().unwrap());
                assert!(bytes.sum::<u64>() <= budget.split(' ').next().unwrap().parse().unwrap());
            }
            folder
                .polyacc(&format!("verify input.mlir --device emulator {options}"))
                .succeeds();
        },
    );
    nests()
        .polyacc("explain input.mlir --block-size 100")
        .exits(2)
        .says("not a power of two from 32 to 1024");
    nests()
        .polyacc("explain input.mlir --disable speed")
        .exits(2)
        .says("tensor-cores");
}

#[test]
fn the_cpu_target_is_explained_with_its_tiles_and_reads_them_back() {
    let folder = Folder::with_input(project("bench/nests/product-f32.mlir"));
    let own = json(&folder, "--target cpu");
    assert_eq!(
        (&own["counts"]["kernels"], &own["counts"]["offloaded_scops"]),
        (&0.into(), &1.into())
    );
    assert!(
        own["counts"]["loops"].as_u64() > Some(3)
            && own["scops"][0]["loops"][0]["executed_in_parallel"] == true,
        "{own:#}"
    );
    let trees = folder
        .polyacc("explain input.mlir --target cpu --format schedule")
        .succeeds()
        .stdout;
    folder.write("trees.yaml", trees);
    folder
        .polyacc("verify input.mlir --target cpu --schedule trees.yaml")
        .succeeds();
}

#[test]
fn a_loop_on_vector_lanes_is_not_called_sequential() {
    let folder = Folder::with_input(project("examples/jacobi.mlir"));
    let remarks = &json(&folder, "--target cpu")["remarks"];
    let [over_time] = &remarks.as_array().unwrap()[..] else {
        panic!("{remarks:#}")
    };
    assert_eq!(over_time["source"], "affine.for %t = 0 to %steps {");
}

/// A recurrence in a notebook's cell, whose body calls a function of another file.
#[test]
fn generated_code_is_shown_as_the_files_that_it_came_from() {
    let folder = Folder::new();
    folder.write(
        "input.mlir",
        r#"func.func @f(%a: memref<99x99xf64>) {
             affine.for %i = 1 to 99 {
               affine.for %j = 0 to 99 {
                 %x = affine.load %a[%i - 1, %j] : memref<99x99xf64> loc(callsite("b.py":20:5 at "<a=1>":4:9))
                 affine.store %x, %a[%i, %j] : memref<99x99xf64> loc(callsite("b.py":20:5 at "<a=1>":4:9))
               } loc("<a=1>":3:7)
             } loc("<a=1>":2:5)
             return loc("<a=1>":1:1)
           } loc("<a=1>":1:1)
           func.func @g(%a: memref<99xf64>) {
             affine.for %i = 1 to 99 {
               %x = affine.load %a[%i - 1] : memref<99xf64> loc(callsite("b.py":31:9 at "<a=1>":7:5))
               %y = math.sin %x : f64 loc(callsite("b.py":31:9 at "<a=1>":7:5))
               affine.store %y, %a[%i] : memref<99xf64> loc(callsite("b.py":31:9 at "<a=1>":7:5))
             } loc(callsite("b.py":30:5 at "<a=1>":7:5))
             return loc("<a=1>":6:1)
           } loc("<a=1>":6:1)"#,
    );
    folder.write("cell", "def f(a):\n    for i in rows: # <b>\n");
    let module = (1..=40).map(|line| format!("text_{line}()\n"));
    folder.write("module", String::from_iter(module));
    for target in ["cuda", "cpu"] {
        let options = format!("--target {target} --source <a=1>=cell --source b.py=module");
        let found = json(&folder, &options);
        let scops = &found["scops"];
        assert_eq!(each(scops, "file"), ["<a=1>", "b.py"]);
        assert_eq!(each(scops, "first_line"), [2, 30]);
        assert_eq!(each(scops, "last_line"), [4, 31]);
        assert_eq!(each(&scops[0]["statements"], "line"), [4]);
        let shown = each(&found["remarks"], "source");
        for line in ["for i in rows: # <b>", "text_30()"] {
            assert!(shown.contains(&line.into()), "{target}: {shown:?}");
        }

        let explain = |format| {
            let command = format!("explain input.mlir {options} --format {format}");
            folder.polyacc(&command).succeeds()
        };
        explain("text").prints("2 | for i in rows: # <b>");
        let page = explain("html")
            .prints("<code>    for i in rows: # &lt;b&gt;</code><p class=\"remark\">")
            .prints("<code>text_30()</code><p class=\"remark\">")
            .prints("href=\"#file1-line30\"")
            .prints("id=\"file1-line30\"");
        assert!(!page.stdout.contains("affine.") && !page.stdout.contains("text_10"));
    }
    folder
        .polyacc("explain input.mlir --source b.py=absent")
        .exits(1)
        .says("absent");
    folder.polyacc("explain input.mlir --source b.py").exits(2);
}
