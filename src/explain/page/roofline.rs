//! Each kernel's flop rate against its flops for a byte of DRAM, under the card's limits.

use maud::{Markup, html};
use polyacc_lowering::explain::quantity;

use super::colour;
use crate::explain::{Estimate, ScopExplanation};

const LEFT: f64 = 100.0;
const RIGHT: f64 = 700.0;
const TOP: f64 = 15.0;
const BOTTOM: f64 = 300.0;

struct Point<'a> {
    number: usize,
    name: &'a str,
    intensity: f64,
    rate: f64,
    /// The rate of the units that the kernel uses.
    peak: f64,
}

/// A logarithmic axis, from one power of ten to another.
struct Axis {
    powers: [i32; 2],
    ends: [f64; 2],
}

impl Axis {
    fn around(values: impl Iterator<Item = f64> + Clone, ends: [f64; 2]) -> Self {
        let powers = values.map(|value| value.log10());
        let low = powers.clone().fold(f64::INFINITY, f64::min) - 0.2;
        let high = powers.fold(f64::NEG_INFINITY, f64::max) + 0.2;
        let powers = [low.floor() as i32, high.ceil() as i32];
        Self { powers, ends }
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.powers[0]..=self.powers[1]).map(|power| 10_f64.powi(power))
    }

    fn at(&self, value: f64) -> f64 {
        let ([low, high], [from, to]) = (self.powers.map(f64::from), self.ends);
        (from + (to - from) * (value.log10() - low) / (high - low)).round()
    }
}

pub fn draw(scop: &ScopExplanation, estimate: &Estimate) -> Markup {
    let (mut points, mut others) = (Vec::new(), Vec::new());
    for (number, kernel) in scop.kernels.iter().enumerate() {
        match &kernel.estimate {
            Some(own) if own.flops > 0 && own.peak_ms > 0.0 => points.push(Point {
                number,
                name: &kernel.name,
                intensity: own.flops as f64 / own.memory_bytes.max(1) as f64,
                rate: 1e3 * own.flops as f64 / own.ms,
                peak: 1e3 * own.flops as f64 / own.peak_ms,
            }),
            Some(own) if own.launches > 0 => others.push(&*kernel.name),
            _ => {}
        }
    }
    html! {
        @if !points.is_empty() { (plot(&points, estimate.memory_bytes_per_second)) }
        ul .legend {
            @for point in &points {
                li {
                    span class=(colour(point.number)) {} (point.name) ": " (quantity(point.rate, "flop/s"))
                    " of " (quantity(point.peak, "flop/s")) ", at " (format!("{:.2}", point.intensity)) " flops for a byte"
                }
            }
            @if !others.is_empty() { li { "With no float arithmetic to plot: " (others.join(", ")) } }
        }
    }
}

fn plot(points: &[Point], bandwidth: f64) -> Markup {
    let intensities = points
        .iter()
        .flat_map(|own| [own.intensity, own.peak / bandwidth]);
    let x = Axis::around(intensities, [LEFT, RIGHT]);
    let least = 10_f64.powi(x.powers[0]);
    let rates = points.iter().flat_map(|own| [own.rate, own.peak]);
    let y = Axis::around(rates.chain([least * bandwidth]), [BOTTOM, TOP]);
    let roof = |peak: f64| {
        let (start, ridge, top) = (y.at(least * bandwidth), x.at(peak / bandwidth), y.at(peak));
        format!("{LEFT},{start} {ridge},{top} {RIGHT},{top}")
    };
    html! {
        svg .roofline viewBox="0 0 740 345" role="img" aria-label="Roofline" {
            @for tick in x.ticks() {
                line x1=(x.at(tick)) x2=(x.at(tick)) y1=(TOP) y2=(BOTTOM) {}
                text x=(x.at(tick)) y=(BOTTOM + 18.0) text-anchor="middle" { (tick as f32) }
            }
            @for tick in y.ticks() {
                line x1=(LEFT) x2=(RIGHT) y1=(y.at(tick)) y2=(y.at(tick)) {}
                text x=(LEFT - 8.0) y=(y.at(tick) + 4.0) text-anchor="end" { (quantity(tick, "flop/s")) }
            }
            text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 38.0) text-anchor="middle" {
                "flops for a byte of DRAM, which moves " (quantity(bandwidth, "B/s"))
            }
            @for point in points { polyline class=(colour(point.number)) points=(roof(point.peak)) {} }
            @for point in points {
                circle class=(colour(point.number)) cx=(x.at(point.intensity)) cy=(y.at(point.rate)) r="6" {
                    title { (point.name) }
                }
                text x=(x.at(point.intensity)) y=(y.at(point.rate) + 19.0) text-anchor="middle" {
                    (point.name.rsplit('_').next().unwrap_or_default())
                }
            }
        }
    }
}
