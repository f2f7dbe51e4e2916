//! A list of spans in a third of their memory, since every partition keeps one.

use crate::span::{split, widen};
use crate::{Generation, Offset, Place, Span, Timestamp};

/// Each span's first offset, time and generation, as the differences to those of the span before,
/// and its place. The first is [widened](widen).
type Delta<P> = (u128, u64, u32, P);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct EncodedSpans(Box<[u8]>);

impl EncodedSpans {
    pub(crate) fn new(spans: &[Span]) -> Self {
        let (mut bytes, mut last) = (Vec::with_capacity(24 * spans.len()), (0, 0, 0));
        for Span { first_offset, timestamp, generation, place, saved } in spans {
            let delta: Delta<&Place> = (
                widen(first_offset.0.wrapping_sub(last.0), (*saved).into()),
                timestamp.0.wrapping_sub(last.1),
                generation.0.wrapping_sub(last.2),
                place,
            );
            bytes = postcard::to_extend(&delta, bytes).expect("a vector takes any length");
            last = (first_offset.0, timestamp.0, generation.0);
        }
        // Shrinking the vector in place would leave a small hole in the heap for each partition.
        Self(bytes.as_slice().into())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Span> {
        let (mut rest, mut last) = (&*self.0, (0_u64, 0_u64, 0_u32));
        std::iter::from_fn(move || {
            let (offset, time, generation, place): Delta<Place>;
            let next = (!rest.is_empty()).then(|| postcard::take_from_bytes(rest))?;
            ((offset, time, generation, place), rest) = next.expect("`new` wrote it");
            let (offset, saved) = split(offset);
            last = (
                last.0.wrapping_add(offset),
                last.1.wrapping_add(time),
                last.2.wrapping_add(generation),
            );
            let (first_offset, timestamp) = (Offset(last.0), Timestamp(last.1));
            Some(Span {
                first_offset,
                timestamp,
                generation: Generation(last.2),
                place,
                saved: saved as u32,
            })
        })
    }
}
