//! Plain Rust, for any other CPU. It is also the plainest account of what each operation does.

use std::array::from_fn;

use bytemuck::cast;
use half::f16;

use super::simd::{Simd, load};

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Simd for Portable {
    type Ints = [i32; 4];
    type Floats = [f32; 4];

    const LANES: usize = 4;
    const VECTORS: usize = 2;
    const CENTRES_BYTES: bool = false;

    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline]
    fn splat(self, bits: u32) -> [i32; 4] {
        [bits as i32; 4]
    }

    #[inline]
    fn dot_bytes<const BITS: usize>(self, sums: [i32; 4], levels: [i32; 4], bytes: [i32; 4]) -> [i32; 4] {
        // Each lane's even bytes as a pair of 16-bit numbers, then its odd ones.
        let (levels, bytes): ([u16; 8], [i16; 8]) = (cast(levels), cast(bytes));
        let evens = self.dot_pairs(sums, cast(levels.map(|two| two & 255)), cast(bytes.map(|two| two << 8 >> 8)));
        self.dot_pairs(evens, cast(levels.map(|two| two >> 8)), cast(bytes.map(|two| two >> 8)))
    }

    #[inline]
    fn insert_bits(self, base: [i32; 4], bits: [i32; 4], left: u32, right: u32, mask: u32) -> [i32; 4] {
        from_fn(|lane| base[lane] | ((bits[lane] as u32) << left >> right & mask) as i32)
    }

    #[inline]
    fn carry(self, totals: [i32; 4], sums: [i32; 4]) -> [i32; 4] {
        from_fn(|lane| totals[lane].wrapping_add(sums[lane]))
    }

    #[inline]
    fn dot_pairs(self, sums: [i32; 4], a: [i32; 4], b: [i32; 4]) -> [i32; 4] {
        let (a, b): ([i16; 8], [i16; 8]) = (cast(a), cast(b));
        let products: [i32; 8] = from_fn(|index| i32::from(a[index]) * i32::from(b[index]));
        self.carry(sums, from_fn(|lane| products[2 * lane].wrapping_add(products[2 * lane + 1])))
    }

    #[inline]
    fn to_floats(self, ints: [i32; 4]) -> [f32; 4] {
        ints.map(|int| int as f32)
    }

    #[inline]
    fn load_halves(self, bytes: &[u8]) -> [f32; 4] {
        load::<[u16; 4], _>(bytes).map(|bits| f16::from_bits(bits).to_f32())
    }

    #[inline]
    fn mul(self, a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
        from_fn(|lane| a[lane] * b[lane])
    }

    #[inline]
    fn mul_add(self, a: [f32; 4], b: [f32; 4], c: [f32; 4]) -> [f32; 4] {
        from_fn(|lane| a[lane] * b[lane] + c[lane])
    }
}
