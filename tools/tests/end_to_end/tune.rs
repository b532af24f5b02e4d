//! `polyacc tune` and `--tuning`.

use serde_json::Value as Json;

use crate::support::{Folder, project};

const TUNE: &str = "tune input.mlir --arg 0=96 --arg 1=96 --arg 2=64 --arg 5=96x96 -o tuning.json";
const VERIFY: &str = "verify input.mlir --device emulator --tuning tuning.json";

fn product() -> Folder {
    Folder::with_input(project("bench/nests/product-f32.mlir"))
}

#[test]
fn the_winner_is_applied_until_the_file_is_stale_or_damaged() {
    let folder = product();
    let tuned = (folder
        .polyacc(&format!("{TUNE} --device emulator"))
        .succeeds())
    .prints("ranked by the emulator's counters, not measured on a GPU")
    .says("candidate 6 of 6: score");
    assert!(!tuned.stderr.contains("left out"), "{}", tuned.stderr);
    let scores = |text: &str| -> Vec<f64> {
        let score = |rest: &str| rest.split(' ').next().unwrap().parse().unwrap();
        text.split("score ").skip(1).map(score).collect()
    };
    let (tried, chosen) = (scores(&tuned.stderr), scores(&tuned.stdout)[0]);
    assert!(chosen < tried[0], "each candidate runs: {}", tuned.stderr);
    assert!(tried.iter().all(|score| chosen <= 1.02 * score));
    let saved = folder.read("tuning.json");
    let file: Json = serde_json::from_str(&saved).unwrap();
    assert_eq!(file["ranked_on"], "emulator");
    let choice = file["scops"][0]["choices"][0].as_str().unwrap();
    let explain = folder.polyacc("explain input.mlir --arch sm_90 --tuning tuning.json");
    explain
        .succeeds()
        .prints(choice.split_once(':').unwrap().1)
        .prints("kernels: 1");

    // Other sizes are still right, and names and comments have no part in it.
    let source = folder.read("input.mlir");
    folder.write(
        "input.mlir",
        format!("// moved\n{}", source.replace("%term", "%t")),
    );
    folder.write(
        "tuning.json",
        format!("\u{feff}{}", saved.replace('\n', "\r\n")),
    );
    folder.polyacc(VERIFY).succeeds().prints("passed");
    folder
        .polyacc(&format!("{VERIFY} --arch sm_80"))
        .exits(1)
        .says("stale: it is for \"sm_90\"");

    for (text, error) in [
        (&saved[..saved.len() / 2], "the tuning file is damaged"),
        ("", "tuning.json:1:1: error: the tuning file is damaged"),
        (
            &saved.replace("\"polyacc_tuning\": 1", "\"polyacc_tuning\": 2"),
            "version 1, not 2",
        ),
        (
            &saved.replace(choice, "other"),
            "stale: \"other\" is not a candidate",
        ),
        (
            &saved.replace("product_f32", "gone"),
            "stale: there is no SCoP 0",
        ),
    ] {
        folder.write("tuning.json", text);
        folder.polyacc(VERIFY).exits(1).says(error);
    }
    folder.write("tuning.json", &saved);
    folder.write("input.mlir", source.replace("arith.addf", "arith.subf"));
    folder.polyacc(VERIFY).exits(1).says("stale: these loops");
}

#[test]
fn without_a_card_it_refuses_and_writes_nothing() {
    let folder = product();
    (folder.polyacc(TUNE).env("POLYACC_DRIVER", "none").exits(1))
        .says("no usable GPU")
        .says("--device emulator");
    folder
        .polyacc(&format!("{TUNE} --device emulator --arg 3=7"))
        .exits(2)
        .says("argument 3");
    assert_eq!(folder.files(), ["input.mlir"]);
}
