//! `polyacc explain --format html`, in Chromium.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value as Json, json};

use crate::support::{Folder, project};

/// Replaces the page by what the browser has made of it.
const SURVEY: &str = r#"<script>
const all = selector => [...document.querySelectorAll(selector)];
const box = element => element.getBoundingClientRect();
const isInside = (one, all) => one.width > 0 && one.height > 0 && one.left >= all.left - 2
  && one.right <= all.right + 2 && one.top >= all.top - 2 && one.bottom <= all.bottom + 2;
const shown = (selector, frame) =>
  all(selector).filter(own => isInside(box(own), box(own.closest(frame)))).length;
const bars = all(".lane div").slice(0, -1).map(box);
const height = box(all(".tree")[0]).height;
all(".tree summary")[0].click();
document.body.textContent = "SURVEY" + JSON.stringify({
  title: document.title,
  foreign: all("script, img, link, iframe, [src], [href]:not([href^='#'])").length - 1,
  brokenLinks: all("a").filter(link => !document.querySelector(link.hash)).length,
  scrollsSideways: document.documentElement.scrollWidth > innerWidth,
  bars: shown(".lane div", "td"),
  barColours: new Set(all(".lane div").map(own => getComputedStyle(own).backgroundColor)).size,
  barsAreInOrder: bars.every((own, index) => index == 0 || own.left > bars[index - 1].left),
  points: shown("circle", "svg"),
  clippedLabels: all("svg text").length - shown("svg text", "svg"),
  treeFolds: box(all(".tree")[0]).height < height,
  remarkedLines: all("tr .remark").map(own => own.closest("tr").id),
  firstLine: all("tr#line1 code")[0].textContent,
}).replace(/[<>&]/g, sign => "\\u00" + sign.charCodeAt(0).toString(16)) + "SURVEY";
</script>"#;

#[test]
#[ignore = "needs Chromium; `cargo xtask test` runs it"]
fn a_browser_shows_every_part_and_the_source_stays_text() {
    let (folder, name) = (Folder::new(), "<b>&amp;.mlir");
    let comment = "// </code></td><script>document.title = 'run'</script><img src=x> &lt; é";
    let nest = fs::read_to_string(project("bench/nests/map-recurrence.mlir")).unwrap();
    folder.write(name, format!("{comment}\r\n{nest}"));
    let explain = folder.polyacc("explain --format html --card h100 --arg 0=4000000");
    let page = explain
        .arg(name)
        .succeeds()
        .prints("estimates, not measurements");
    folder.write("page.html", page.stdout + SURVEY);

    // Chromium has no sandbox for root.
    let is_root = fs::metadata(folder.path("")).unwrap().uid() == 0;
    let options = format!(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
         --disable-component-update --disable-sync --user-data-dir=profile --window-size=900,700 {} --dump-dom page.html",
        if is_root { "--no-sandbox" } else { "" }
    );
    let dom = folder.command("chromium", &options).succeeds().stdout;
    let survey: Json = serde_json::from_str(dom.split("SURVEY").nth(1).unwrap()).unwrap();
    assert_eq!(
        survey,
        json!({
            "title": format!("polyacc: {name}"),
            "foreign": 0,
            "brokenLinks": 0,
            "scrollsSideways": false,
            "bars": 5,
            "barColours": 4,
            "barsAreInOrder": true,
            "points": 1,
            "clippedLabels": 0,
            "treeFolds": true,
            "remarkedLines": ["line10"],
            "firstLine": comment,
        })
    );
}

#[test]
fn a_source_in_utf_16_gives_the_same_page() {
    let folder = Folder::with_input(project("bench/nests/map-recurrence.mlir"));
    let page = || {
        folder
            .polyacc("explain input.mlir --format html")
            .succeeds()
    };
    let clean = page().prints("affine.store");
    let marked = format!("\u{feff}{}", folder.read("input.mlir"));
    let bytes = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    folder.write("input.mlir", bytes);
    assert_eq!(page().stdout, clean.stdout);
}
