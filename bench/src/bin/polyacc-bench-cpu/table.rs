//! The results as a Markdown table, with the state of the machine.

use polyacc_bench::{Size, cores};

use crate::measure::Row;

fn load() -> String {
    let averages = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    averages.split(' ').next().unwrap_or_default().to_owned()
}

pub fn print_head(size: Size) {
    println!(
        "{size} inputs, {} cores, load average {}\n",
        cores(),
        load()
    );
    println!(
        "| kernel | stock, ms | Polly, ms | polyacc, ms | stock ÷ polyacc | Polly ÷ polyacc | Polly's code |"
    );
    println!("|---|--:|--:|--:|--:|--:|---|");
}

pub fn print_row(row: &Row) {
    let [stock, polly, polyacc] = row.seconds.map(|seconds| seconds * 1e3);
    let decimals = if polyacc < 10.0 { 2 } else { 0 };
    println!(
        "| {} | {stock:.decimals$} | {polly:.decimals$} | {polyacc:.decimals$} | {:.2} | {:.2} | {} |",
        row.name,
        stock / polyacc,
        polly / polyacc,
        row.polly
    );
}

pub fn print_summary(rows: &[Row]) {
    let gain = |row: &Row, column: usize| row.seconds[column] / row.seconds[2];
    let mean = |column| {
        let logarithms = rows.iter().map(|row| gain(row, column).ln());
        (logarithms.sum::<f64>() / rows.len() as f64).exp()
    };
    println!(
        "| geometric mean | | | | {:.2} | {:.2} | |\n",
        mean(0),
        mean(1)
    );
    if let Some(worst) = rows
        .iter()
        .min_by(|one, other| gain(one, 0).total_cmp(&gain(other, 0)))
    {
        let ratio = gain(worst, 0).recip();
        println!(
            "At worst, polyacc takes {ratio:.2} times as long as stock: {}.",
            worst.name
        );
    }
    println!("The load average is now {}.", load());
}
