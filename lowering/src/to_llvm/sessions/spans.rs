//! The operations by which host code keeps data on the device.

use super::{HostArray, Lowering};
use polyacc_dialects::prelude::*;

/// The attributes of a `polyacc.access`, in the order of the bits of `POLYACC_ACCESS_…`.
const ACCESS_FLAGS: [&str; 3] = ["read", "written", "host_version"];

impl<'c> Lowering<'c> {
    /// A call of `NAME_device` has its own way of keeping buffers there.
    pub(super) fn span_boundary(&mut self, op: Op<'c>) {
        let (b, name) = (
            Builder::before(self.context, op),
            op.name().replace('.', "_"),
        );
        match self.is_device_call(op) {
            Some(is_device_call) => b.if_then(b.xori(is_device_call, b.const_bool(true)), |b| {
                self.call_named(b, &name, &[], &[])
            }),
            None => self.call_named(b, &name, &[], &[]),
        };
    }

    pub(super) fn access(&mut self, op: Op<'c>) -> Result<(), Failed> {
        let (b, segments) = (Builder::before(self.context, op), op.operand_segments());
        let array = HostArray::of(b, op, segments[0][0])?;
        let [rank, axes] = self.axes(
            op,
            [&segments[1], &segments[2], &array.sizes, &array.strides],
        )?;
        let flags = ACCESS_FLAGS.iter().enumerate();
        let how = b.const_i32(
            flags
                .map(|(bit, name)| i32::from(op.has_attr(name)) << bit)
                .sum(),
        );
        self.call(
            op,
            &[array.address, array.element_bytes, rank, axes, how],
            &[],
        );
        Ok(())
    }
}
