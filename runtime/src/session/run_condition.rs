//! Whether a session may run on the device, and whether that pays.

use std::ffi::CStr;
use std::ops::Range;

use super::Session;
use crate::abi::Constant;
use crate::bounds;
use crate::credit::Need;
use crate::decision::{self, Data, Verdict};
use crate::layout::HostBox;
use crate::overlap::Footprint;
use crate::problem::{Problem, Result};
use crate::section::{Section, contains};

pub(super) struct Touched {
    pub name: &'static CStr,
    pub address: u64,
    footprint: Footprint,
    pub written: bool,
    pub hull: Range<u64>,
    /// Only where arrays may stay on the device.
    pub section: Option<Section>,
    /// The ends of its touched rows and of the whole array, if that is dense and row-major.
    pub ends: Option<[u64; 2]>,
}

pub(super) struct Weighed {
    pub formulas: &'static [i64],
    parameters: Vec<i64>,
    arch: u32,
    /// `None` until the arrays are known, if some may be on the device.
    pub verdict: Option<Verdict>,
}

impl Session {
    pub(crate) fn require(&mut self, condition: bool, reason: &CStr) {
        if !condition {
            self.attempt(|_| {
                Err::<(), _>(Problem::Declined(reason.to_string_lossy().into_owned()))
            });
        }
    }

    pub(crate) fn fail_assertion(&mut self, text: &CStr) {
        self.attempt(|_| Err::<(), _>(Problem::Assertion(text.to_string_lossy().into_owned())));
    }

    pub(crate) fn set_assertions(&mut self, texts: Vec<&'static CStr>) {
        self.results.assertions = texts;
    }

    pub(crate) fn set_constants(&mut self, constants: &'static [Constant]) {
        self.constants = constants;
    }

    /// The constant global that has all of `bytes`.
    pub(super) fn constant_around(&self, bytes: &Range<u64>) -> Option<Range<u64>> {
        let mut all = self.constants.iter().map(Constant::range);
        all.find(|own| contains(own, bytes))
    }

    fn data(&self) -> Data {
        match &self.span {
            Some(span) if span.is_dirty() => Data::Device,
            None if self.constants.is_empty() => Data::Host,
            _ => Data::Both,
        }
    }

    pub(crate) fn weigh(&mut self, formulas: &'static [i64], parameters: &[i64], arch: u32) {
        if self.call.is_some() {
            return;
        }
        let call = decision::Call {
            formulas,
            parameters,
            arch,
            data: self.data(),
        };
        self.weighed = self.attempt(|_| {
            decision::skip_after_setback(formulas)?;
            let verdict = match call.data {
                Data::Host => Some(decision::weigh(call)?),
                _ => decision::weigh_kernels(call).map(|()| None)?,
            };
            Ok(Some(Weighed {
                formulas,
                parameters: parameters.to_vec(),
                arch,
                verdict,
            }))
        });
    }

    /// Weighs the call with the arrays that it touches, on the card that the thread knows.
    fn weigh_again(&mut self) -> Result<()> {
        let need = |touched: &Touched| {
            let section = touched.section.as_ref()?;
            let constant = self.constant_around(&touched.hull);
            Some(Need {
                address: constant.as_ref().map_or(touched.address, |own| own.start),
                hull: touched.hull.clone(),
                bytes: section.bytes(),
                is_written: touched.written,
                held: self
                    .span
                    .as_ref()
                    .map_or([0; 2], |span| span.holds(section)),
                constant_bytes: constant.map(|own| own.end - own.start),
            })
        };
        let (needs, data) = (
            Vec::from_iter(self.touched.iter().filter_map(need)),
            self.data(),
        );
        let Some(weighed) = &mut self.weighed else {
            return Ok(());
        };
        let call = decision::Call {
            formulas: weighed.formulas,
            parameters: &weighed.parameters,
            arch: weighed.arch,
            data,
        };
        let credits = self.span.as_mut().map(|span| &mut span.credits);
        weighed.verdict = Some(match data {
            Data::Host => decision::weigh(call)?,
            _ => decision::weigh_needs(call, &needs, credits)?,
        });
        Ok(())
    }

    pub(crate) fn choose(&mut self, formulas: &[i64], parameters: &[i64], choices: &mut [i64]) {
        choices.fill(0);
        // Only the first version of each nest is made to run in pieces.
        if self.slab().is_none() {
            self.attempt(|session| {
                let card = session.queue()?.card();
                decision::choose(formulas, parameters, card, session.call.is_none(), choices);
                Ok(())
            });
        }
    }

    pub(crate) fn touch(&mut self, name: &'static CStr, region: HostBox<'_>, written: bool) {
        if region.is_empty() {
            return;
        }
        self.attempt(|session| {
            let decline =
                |what: &str| Problem::Declined(format!("{} {what}", name.to_string_lossy()));
            if let Some((dimension, axis)) = region.out_of_bounds() {
                // The host version may leave the boxes that it announces, too.
                session.kept.must_go_home = true;
                let last = axis.origin.saturating_add(axis.size - 1);
                return Err(decline(&format!(
                    "is subscripted from {} to {last} in dimension {dimension}, whose size is {}",
                    axis.origin, axis.extent
                )));
            }
            let (footprint, hull) = (Footprint::of(region).zip(region.hull(&[])))
                .ok_or_else(|| decline("has strides that overflow"))?;
            if !region.axes.is_empty() && !bounds::may_touch(region.address(), &hull) {
                return Err(decline(
                    "is not known to be as large as the box around its subscripts",
                ));
            }
            if written && footprint.may_overlap_itself() {
                return Err(decline("is written and may overlap itself"));
            }
            let mut conflicting = session
                .touched
                .iter()
                .filter(|other| written || other.written);
            if let Some(other) = conflicting.find(|other| footprint.may_overlap(&other.footprint)) {
                return Err(decline(&format!(
                    "overlaps {}, and one of them is written",
                    other.name.to_string_lossy()
                )));
            }
            let may_stay = session.span.is_some() || !session.constants.is_empty();
            session.touched.push(Touched {
                name,
                address: region.address(),
                footprint,
                written,
                hull,
                section: may_stay.then(|| Section::of(region, &[])).flatten(),
                ends: dense_ends(region),
            });
            Ok(())
        });
    }

    pub(crate) fn connect(&mut self) -> i32 {
        self.attempt(|session| {
            if session
                .weighed
                .as_ref()
                .is_some_and(|own| own.verdict.is_none())
            {
                session.weigh_again()?;
            }
            let card = session.queue()?.card();
            let verdict = session.weighed.as_ref().and_then(|own| own.verdict);
            if verdict.is_some_and(|verdict| verdict.card != card) {
                session.weigh_again()?;
            }
            if let Some(span) = &mut session.span {
                let addresses = session.touched.iter().map(|own| own.address);
                span.credits.spend(addresses);
            }
            Ok(session.queue()?.arch())
        })
    }
}

/// See [`Touched::ends`]. The extents of `region` are the host array's.
fn dense_ends(region: HostBox<'_>) -> Option<[u64; 2]> {
    /// A copy's rows are padded to this, so kernels may take a vector to be so much longer.
    const PADDING_BYTES: i64 = 32;
    let (mut row, mut bytes) = (0, region.element_bytes);
    for axis in region.axes.iter().rev() {
        if axis.extent > 1 && axis.stride.checked_mul(region.element_bytes)? != bytes {
            return None;
        }
        (row, bytes) = (bytes, bytes.checked_mul(axis.extent)?);
    }
    let touched = region
        .axes
        .first()
        .map_or(bytes, |axis| (axis.origin + axis.size) * row);
    let [rows, whole] = [touched.saturating_add(PADDING_BYTES).min(bytes), bytes]
        .map(|bytes| region.address().checked_add_signed(bytes));
    Some([rows?, whole?])
}
