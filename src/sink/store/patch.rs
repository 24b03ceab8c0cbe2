//! Paints over the parts of a picture that must not be seen, in the colours around them.

/// How often each hidden square is set to the mean of its neighbours, once all have a colour.
const SMOOTHINGS: usize = 16;

/// `is_hidden` says so for each square of `side` pixels, row by row. Nothing of them remains.
pub fn paint_over(rgb: &mut [u8], [width, height]: [usize; 2], side: usize, is_hidden: &[bool]) {
    let (across, down) = (width.div_ceil(side), height.div_ceil(side));
    let pixels = |at: usize| {
        let (x, y) = (at % across * side, at / across * side);
        (y..height.min(y + side)).flat_map(move |y| (x..width.min(x + side)).map(move |x| (x, y)))
    };
    let colour =
        |(x, y): (usize, usize)| [0, 1, 2].map(|i| f32::from(rgb[3 * (y * width + x) + i]));
    let hidden = Vec::from_iter((0..is_hidden.len()).filter(|&at| is_hidden[at]));
    let neighbours = |at: usize| {
        let (x, y) = (at % across, at / across);
        let ys = y.saturating_sub(1)..down.min(y + 2);
        ys.flat_map(move |y| (x.saturating_sub(1)..across.min(x + 2)).map(move |x| y * across + x))
    };
    let mut colours = vec![None; is_hidden.len()];
    for at in hidden.iter().flat_map(|&at| neighbours(at)).filter(|&at| !is_hidden[at]) {
        colours[at] = colours[at].or_else(|| mean(pixels(at).map(colour)));
    }
    let around = |colours: &[Option<_>], at| mean(neighbours(at).filter_map(|it| colours[it]));
    // From the rim inwards.
    let mut bare = hidden.clone();
    loop {
        let rim = Vec::from_iter(bare.iter().filter_map(|&at| Some((at, around(&colours, at)?))));
        if rim.is_empty() {
            break;
        }
        rim.into_iter().for_each(|(at, colour)| colours[at] = Some(colour));
        bare.retain(|&at| colours[at].is_none());
    }
    for &at in std::iter::repeat_n(&hidden, SMOOTHINGS).flatten() {
        colours[at] = around(&colours, at);
    }
    // The two squares whose middles a pixel lies between, and how near it is to each.
    let between = |pixel: usize, squares: usize| {
        let place = ((pixel as f32 + 0.5) / side as f32 - 0.5).max(0.0);
        [
            (place as usize, 1.0 - place.fract()),
            ((place as usize + 1).min(squares - 1), place.fract()),
        ]
    };
    for (x, y) in hidden.into_iter().flat_map(pixels) {
        let mut mixed = [0.5; 3];
        for (row, down_share) in between(y, down) {
            for (column, share) in between(x, across) {
                let colour = colours[row * across + column].unwrap_or([128.0; 3]);
                (0..3).for_each(|i| mixed[i] += share * down_share * colour[i]);
            }
        }
        rgb[3 * (y * width + x)..][..3].copy_from_slice(&mixed.map(|it| it as u8));
    }
}

fn mean(colours: impl Iterator<Item = [f32; 3]>) -> Option<[f32; 3]> {
    let (mut sum, mut count) = ([0.0; 3], 0.0);
    for [red, green, blue] in colours {
        (sum, count) = ([sum[0] + red, sum[1] + green, sum[2] + blue], count + 1.0);
    }
    (count > 0.0).then(|| sum.map(|it| it / count))
}
