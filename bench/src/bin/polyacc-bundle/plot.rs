//! A dot plot in SVG: a line for each case, on a logarithmic axis.

use crate::results::Row;

type Series = (&'static str, fn(&Row) -> Option<f64>);

const TIMES: [Series; 4] = [
    ("polyacc's kernels", |row| Some(row.kernels()?.median)),
    ("with transfers", |row| Some(row.call()?.median)),
    ("library", |row| Some(row.library_time()?.median)),
    ("best tile", Row::best_variant),
];

const COUNTERS: [Series; 2] = [
    ("traffic", Row::traffic_over_floor),
    ("flops", Row::flops_over_floor),
];

/// The colour and the outline of each series' mark. Either tells them apart.
const MARKS: [(&str, &str); 4] = [
    ("#0072b2", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"),
    ("#e69f00", "m-4-4h8v8h-8z"),
    ("#009e73", "m0-6l6 6l-6 6l-6-6z"),
    ("#cc79a7", "m0-5l5 9h-10z"),
];

const WIDTH: f64 = 900.0;
const LEFT: f64 = 200.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 80.0;
const LINE: f64 = 18.0;

pub fn times(card: &str, rows: &[Row]) -> Option<String> {
    draw(&format!("Milliseconds on {card}"), &TIMES, rows)
}

pub fn counters(rows: &[Row]) -> Option<String> {
    let title = "The emulator's counters over their floors; these are not times";
    draw(title, &COUNTERS, rows)
}

/// There is no plot if no row has a value.
fn draw(title: &str, series: &[Series], rows: &[Row]) -> Option<String> {
    let logarithms = |row: &Row| {
        let values = series.iter().enumerate();
        let values = values.filter_map(|(kind, (_, value))| Some((kind, value(row)?.log10())));
        Vec::from_iter(values.filter(|(_, logarithm)| logarithm.is_finite()))
    };
    let lines = rows.iter().map(|row| (row.label(), logarithms(row)));
    let lines = Vec::from_iter(lines.filter(|(_, points)| !points.is_empty()));
    let all = || (lines.iter()).flat_map(|(_, points)| points.iter().map(|point| point.1));
    let least = all().reduce(f64::min)?.floor();
    let greatest = all().reduce(f64::max)?.floor() + 1.0;
    let x = |logarithm: f64| LEFT + (RIGHT - LEFT) * (logarithm - least) / (greatest - least);
    let bottom = TOP + LINE * lines.len() as f64;

    let mut parts = vec![text(LEFT, 20.0, "start", title)];
    for (kind, (name, _)) in series.iter().enumerate() {
        let left = LEFT + 160.0 * kind as f64;
        parts.extend([
            mark(kind, left + 6.0, 42.0),
            text(left + 18.0, 42.0, "start", name),
        ]);
    }
    for power in least as i32..=greatest as i32 {
        let x = x(power.into());
        let label = format!("{:.*}", (-power).max(0) as usize, 10_f64.powi(power));
        parts.push(format!(
            r##"<path d="M{x:.1} {TOP}V{bottom}" stroke="#bbb"/>"##
        ));
        parts.extend([TOP - 10.0, bottom + 12.0].map(|y| text(x, y, "middle", &label)));
    }
    for (position, (label, points)) in lines.iter().enumerate() {
        let y = TOP + LINE * (position as f64 + 0.5);
        parts.push(text(LEFT - 12.0, y, "end", label));
        parts.push(format!(
            r##"<path d="M{LEFT} {y}H{RIGHT}" stroke="#eee"/>"##
        ));
        parts.extend((points.iter()).map(|&(kind, logarithm)| mark(kind, x(logarithm), y)));
    }
    Some(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"#,
        bottom + 30.0,
        parts.join("\n")
    ))
}

fn mark(kind: usize, x: f64, y: f64) -> String {
    let (colour, outline) = MARKS[kind];
    format!(r#"<path d="M{x:.1} {y}{outline}" fill="none" stroke="{colour}" stroke-width="2"/>"#)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(
        r#"<text x="{x:.1}" y="{}" text-anchor="{anchor}">{words}</text>"#,
        y + 4.0
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timing::Time;

    #[test]
    fn a_time_stands_at_its_logarithm() {
        let mut row = Row::example();
        assert_eq!(times("a card", std::slice::from_ref(&row)), None);
        let run = row.polyacc.get_or_insert_default();
        (run.kernels, run.call) = (Time::of([0.1]), Time::of([1.0]));
        let plot = times("a card", &[row]).unwrap();
        let y = TOP + LINE / 2.0;
        assert!(plot.contains(&mark(0, LEFT, y)), "{plot}");
        assert!(plot.contains(&mark(1, (LEFT + RIGHT) / 2.0, y)), "{plot}");
        assert!(plot.contains(">a&lt;b (small)<") && plot.contains(">0.1<"));
    }
}
