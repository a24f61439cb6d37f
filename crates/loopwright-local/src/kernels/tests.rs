//! Every instruction set that this CPU has, against the formulas.

use std::array::from_fn;
use std::sync::Arc;

use half::f16;

use super::*;

/// Seeded numbers from -1 to 1.
fn noise(mut state: u32) -> impl FnMut() -> f32 {
    move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) as f32 / (1 << 23) as f32 - 1.0
    }
}

fn layouts() -> Vec<Layout> {
    let shapes = [(4, 1, 1), (5, 1, 1), (4, 2, 8), (6, 2, 8), (4, 1, 8), (5, 1, 8)];
    let both = |(bits, groups, tiles): (usize, _, _)| {
        [None, Some(1 << (bits - 1))].map(|centre| Layout { bits, groups, tiles, centre })
    };
    shapes.into_iter().flat_map(both).chain([Layout { bits: 8, groups: 1, tiles: 1, centre: Some(128) }]).collect()
}

/// A band that is not full, and its rows. The first two have the extreme levels.
fn band(layout: Layout, columns: usize) -> (Vec<Line>, Vec<Vec<f32>>) {
    let mut noise = noise(1);
    let (mut band, mut rows) = (Vec::new(), vec![Vec::new(); 29]);
    let top = ((1 << layout.bits) - 1) as u8;
    for _ in 0..columns / (layout.tiles * TILE) {
        let mut blocks = Vec::new();
        for (row, weights) in rows.iter_mut().enumerate() {
            let units = [(); 2].map(|()| f16::from_f32(noise() / 64.0));
            let multiples = from_fn(|_| from_fn(|_| if layout.tiles == 1 { 1 } else { (noise() * 128.0) as i8 }));
            let levels = from_fn(|_| [top, 0].get(row).copied().unwrap_or((noise().abs() * 256.0) as u8 & top));
            for (column, &level) in levels[..layout.tiles * TILE].iter().enumerate() {
                let group = column * layout.groups / TILE;
                let [scale, offset] = [0, 1].map(|kind| units[kind].to_f32() * f32::from(multiples[kind][group]));
                weights.push(scale * f32::from(level) + layout.centre.map_or(offset, |zero| -scale * f32::from(zero)));
            }
            blocks.push(Block { units: units.map(f16::to_le_bytes), multiples, levels });
        }
        layout.pack(&blocks, &mut band);
    }
    assert_eq!(band.len(), layout.band_lines(columns));
    (band, rows)
}

#[test]
fn a_band_gives_back_its_rows() {
    for layout in layouts() {
        let (band, rows) = band(layout, 512);
        for (index, row) in rows.iter().enumerate() {
            assert_eq!(&layout.row(&band, index), row, "{layout:?}");
        }
    }
}

#[test]
fn products_follow_their_formula_in_any_batch() {
    // Inputs that bytes hold exactly. The first two tokens' are the ones most likely to overflow a sum.
    let mut noise = noise(2);
    let mut tokens = vec![vec![127.0; 512], vec![-127.0; 512]];
    let mut input = |column| if column % TILE == 5 { 127.0 } else { (noise() * 127.0).round() };
    tokens.extend((2..7).map(|_| (0..512).map(|column| input(column) * (1 + column / TILE) as f32).collect()));

    for (layout, kernels) in
        layouts().into_iter().flat_map(|one| Kernels::available().into_iter().map(move |k| (one, k)))
    {
        let (band, rows) = band(layout, 512);
        let multiply = |tokens: &[Vec<f32>]| {
            let tiles = (0..512 / TILE).flat_map(|tile| tokens.iter().map(move |token| &token.as_chunks().0[tile]));
            let tiles: Vec<_> = tiles.map(|numbers| Sums(*numbers)).collect();
            let (mut inputs, mut sums) = (vec![Inputs::default(); tiles.len()], vec![Sums::default(); tokens.len()]);
            kernels.quantise(&tiles, &mut inputs);
            kernels.multiply(layout, &band, &inputs, &mut sums);
            sums
        };
        for (token, sums) in tokens.iter().zip(multiply(&tokens)) {
            assert_eq!(sums.0, multiply(std::slice::from_ref(token))[0].0);
            for (row, sum) in rows.iter().zip(sums.0) {
                let products = || row.iter().zip(token).map(|(weight, input)| f64::from(weight * input));
                let error = (f64::from(sum) - products().sum::<f64>()).abs() / products().map(f64::abs).sum::<f64>();
                assert!(error < 1e-5, "{} is off by {error} with {layout:?}", kernels.name);
            }
        }
    }
}

#[test]
fn attention_follows_its_formula_in_any_batch() {
    // 80 is no multiple of a strip. The queries cross the end of a page, and leave a short group.
    for (size, kernels) in
        [80, 128].into_iter().flat_map(|size| Kernels::available().into_iter().map(move |k| (size, k)))
    {
        let mut noise = noise(3);
        let mut vectors =
            |count| -> Vec<Vec<f32>> { (0..count).map(|_| (0..size).map(|_| 2.0 * noise()).collect()).collect() };
        let (mut keys, values, mut queries) = (vectors(150), vectors(150), vectors(11));
        // The largest sum of levels that there can be.
        (keys[70], queries[0]) = (vec![0.5; size], vec![0.5; size]);
        let mut pages = vec![Page::new(size); 3];
        for (position, (key, value)) in keys.iter().zip(&values).enumerate() {
            pages[position / PAGE].store(position % PAGE, key, value);
        }
        let pages: Vec<_> = pages.into_iter().map(Arc::new).collect();
        let attend = |queries: &[Vec<f32>], visible: usize| {
            let mut outputs = vec![vec![0.0; size]; queries.len()];
            let batch = queries.iter().zip(&mut outputs).zip(visible..);
            let mut batch: Vec<_> =
                batch.map(|((numbers, output), visible)| Query { numbers, visible, output }).collect();
            kernels.attend(&mut batch, &pages);
            outputs
        };

        for ((query, output), visible) in queries.iter().zip(attend(&queries, 123)).zip(123..) {
            assert_eq!(output, attend(std::slice::from_ref(query), visible)[0]);
            let dot = |key: &Vec<f32>| key.iter().zip(query).map(|(k, q)| k * q).sum::<f32>();
            let weights: Vec<_> = keys[..visible].iter().map(|key| (dot(key) / (size as f32).sqrt()).exp()).collect();
            for (dimension, actual) in output.iter().enumerate() {
                let sum: f32 = weights.iter().zip(&values).map(|(weight, value)| weight * value[dimension]).sum();
                assert!((actual - sum / weights.iter().sum::<f32>()).abs() < 2e-3, "{}", kernels.name);
            }
        }
    }
}

#[test]
fn a_gate_is_a_silu() {
    let gates: [f32; TILE] = from_fn(|index| (index as f32 - 15.5).powi(3) / 30.0);
    for kernels in Kernels::available() {
        let mut numbers = [Sums([2.0; TILE])];
        kernels.gate(&mut numbers, &[Sums(gates)]);
        for (actual, gate) in numbers[0].0.into_iter().zip(gates) {
            assert!((actual - 2.0 * gate / (1.0 + (-gate).exp())).abs() < 1e-4, "{} at {gate}", kernels.name);
        }
    }
}

#[test]
fn exp_is_close_to_the_real_one() {
    for x in (-600..=600).map(|step| step as f32 / 10.0) {
        assert!((exp(x) / x.exp() - 1.0).abs() < 1e-5, "at {x}");
    }
    assert_eq!(exp(f32::NEG_INFINITY), 0.0);
}

/// Otherwise the other tests could pass on the portable kernels alone.
#[test]
#[cfg(target_arch = "aarch64")]
#[ignore = "needs a CPU with dot products"]
fn the_neon_kernels_are_chosen() {
    assert_eq!(Kernels::available()[0].name, "neon");
}
