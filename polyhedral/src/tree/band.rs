//! What can be done to a band. The formulas call a member `f` and its factor `s`.

use super::{Kind, Node, Result, TreeError, position, require_dimensions};
use crate::isl::{Members, MultiVal};

impl Node {
    fn members(&self) -> Result<Members> {
        match self.kind()? {
            Kind::Band => Ok(self.raw.band_get_partial_schedule()?),
            other => Err(TreeError::NotABand(other)),
        }
    }

    /// The number of a band's loops.
    pub fn member_count(&self) -> Result<usize> {
        Ok(self.members()?.size()? as usize)
    }

    /// A band's loops, as [`Self::insert_partial_schedule`] reads them.
    pub fn partial_schedule(&self) -> Result<String> {
        Ok(self.members()?.to_text()?)
    }

    /// Whether a band is marked as one whose loops may be tiled and permuted.
    pub fn is_permutable(&self) -> Result<bool> {
        self.members()?;
        Ok(self.raw.band_get_permutable()?)
    }

    /// Whether each of a band's loops is marked as parallel. Any other node has none.
    pub fn coincidence(&self) -> Result<Vec<bool>> {
        let count = if self.kind()? == Kind::Band {
            self.member_count()?
        } else {
            0
        };
        (0..count)
            .map(|member| Ok(self.raw.band_member_get_coincident(position(member))?))
            .collect()
    }

    /// One for each member of a band that may be changed.
    fn factors(&self, factors: &[u32]) -> Result<MultiVal> {
        let members = self.members()?;
        require_dimensions(members.size()? as usize, factors.len())?;
        self.require_unanchored()?;
        if factors.contains(&0) {
            return Err(TreeError::OutOfRange("a size or factor is 0".into()));
        }
        Ok(members.constants(factors)?)
    }

    /// Replaces a band by one over tiles, `s * floor(f / s)`, and below it one over their points,
    /// `f mod s`. Returns the upper one.
    pub fn tile(&self, sizes: &[u32]) -> Result<Self> {
        Ok(Self::new(self.raw.band_tile(&self.factors(sizes)?)?))
    }

    /// `s * f`
    pub fn scale(&self, factors: &[u32]) -> Result<Self> {
        Ok(Self::new(self.raw.band_scale(&self.factors(factors)?)?))
    }

    /// `floor(f / s)`
    pub fn scale_down(&self, factors: &[u32]) -> Result<Self> {
        Ok(Self::new(
            self.raw.band_scale_down(&self.factors(factors)?)?,
        ))
    }

    /// `f mod s`
    pub fn modulo(&self, factors: &[u32]) -> Result<Self> {
        Ok(Self::new(self.raw.band_mod(&self.factors(factors)?)?))
    }

    /// Adds `offsets`, which are written like a partial schedule, to a band's members.
    pub fn shift(&self, offsets: &str) -> Result<Self> {
        let (count, offsets) = (self.member_count()?, Members::parse(offsets)?);
        require_dimensions(count, offsets.size()? as usize)?;
        self.require_unanchored()?;
        Ok(Self::new(self.raw.band_shift(&offsets)?))
    }

    /// Moves a band's members from the `count`-th on to a new band below it. Returns the upper one.
    pub fn split(&self, count: usize) -> Result<Self> {
        let members = self.member_count()?;
        if !(1..members).contains(&count) {
            return Err(TreeError::OutOfRange(format!(
                "a band of {members} members cannot be split after {count}"
            )));
        }
        Ok(Self::new(self.raw.band_split(position(count))?))
    }

    /// Reorders a band's members, so that the `n`-th is the one that was at `order[n]`.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        let (members, coincidence) = (self.members()?, self.coincidence()?);
        require_dimensions(coincidence.len(), order.len())?;
        if !(0..order.len()).all(|member| order.contains(&member)) {
            return Err(TreeError::OutOfRange(format!(
                "{order:?} is not a permutation"
            )));
        }
        self.require_unanchored()?;
        let mut permuted = members.clone();
        for (new, &old) in order.iter().enumerate() {
            permuted = permuted.set_at(position(new), &members.get_at(position(old))?)?;
        }
        let mut band = self.raw.delete()?.insert_partial_schedule(&permuted)?;
        band = band.band_set_permutable(self.is_permutable()?.into())?;
        for (new, &old) in order.iter().enumerate() {
            band = band.band_member_set_coincident(position(new), coincidence[old].into())?;
        }
        Ok(Self::new(band))
    }

    /// Moves a band down to each leaf below it. Returns the node that takes its place.
    pub fn sink(&self) -> Result<Self> {
        self.members()?;
        self.require_unanchored()?;
        Ok(Self::new(self.raw.band_sink()?))
    }
}
