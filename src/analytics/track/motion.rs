//! Where a box is heading: a Kalman filter in continuous time, so any time step is as good as any
//! other. All noise is relative to the box's size, so near and far objects behave alike.

/// A detector's error in a box's centre, as a share of that side.
const CENTRE_ERROR: [f32; 2] = [0.06, 0.03];
/// A detector's error in the logarithm of a box's width and height.
const SIDE_ERROR: [f32; 2] = [0.1, 0.05];
/// How much larger those errors are at a score of 0.
const DOUBT: f32 = 2.0;
/// The spread of a new object's speed, in box sizes a second.
const FIRST_SPEED: f32 = 4.0;
/// How far speed drifts in a second, in box sizes a second.
const SPEED_DRIFT: f32 = 0.25;
/// How far the centre strays from its course in a second, in box sizes.
const CENTRE_DRIFT: f32 = 0.1;
/// How far the logarithms of width and height drift in a second.
const SIDE_DRIFT: [f32; 2] = [0.3, 0.15];
/// The degrees of freedom of Student's t, whose long tails allow for boxes cut short by occlusion.
const TAIL: f32 = 8.0;

/// A box as the filter measures it.
#[derive(Debug, Clone, Copy)]
pub struct Measurement {
    pub centre: [f32; 2],
    pub sides: [f32; 2],
    log_sides: [f32; 2],
    /// Multiplies the variance of the detector's errors.
    doubt: f32,
}

impl Measurement {
    /// `None` for a box without area.
    pub fn new([x1, y1, x2, y2]: [f32; 4], score: f32) -> Option<Self> {
        let sides = [x2 - x1, y2 - y1];
        sides.iter().all(|side| side.is_normal() && *side > 0.0).then(|| Self {
            centre: [(x1 + x2) / 2.0, (y1 + y2) / 2.0],
            sides,
            log_sides: sides.map(f32::ln),
            doubt: (1.0 + DOUBT * (1.0 - score.clamp(0.0, 1.0))).powi(2),
        })
    }
}

/// Position and speed along one axis, with their covariance.
#[derive(Debug, Clone, Copy)]
struct Course {
    position: f32,
    speed: f32,
    position_variance: f32,
    covariance: f32,
    speed_variance: f32,
}

impl Course {
    fn predict(&mut self, step: f32, stray: f32, turn: f32) {
        self.position += self.speed * step;
        self.position_variance += step
            * (2.0 * self.covariance + step * (self.speed_variance + turn * step / 3.0) + stray);
        self.covariance += step * (self.speed_variance + turn * step / 2.0);
        self.speed_variance += turn * step;
    }

    fn correct(&mut self, position: f32, noise: f32) {
        let (miss, spread) = (position - self.position, self.position_variance + noise);
        self.position += miss * self.position_variance / spread;
        self.speed += miss * self.covariance / spread;
        self.speed_variance -= self.covariance * self.covariance / spread;
        self.covariance *= noise / spread;
        self.position_variance *= noise / spread;
    }
}

/// How a box moves and grows over some time.
#[derive(Debug, Clone, Copy)]
pub struct Movement {
    from: [f32; 2],
    to: [f32; 2],
    pub scale: f32,
}

impl Movement {
    /// Where a point of the box ends up.
    pub fn apply(&self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| self.to[axis] + self.scale * (point[axis] - self.from[axis]))
    }
}

/// The filter for one box.
#[derive(Debug, Clone)]
pub struct Motion {
    courses: [Course; 2],
    log_sides: [f32; 2],
    side_variances: [f32; 2],
    sides: [f32; 2],
}

impl Motion {
    pub fn new(seen: &Measurement) -> Self {
        let area = seen.sides[0] * seen.sides[1];
        Self {
            courses: [0, 1].map(|axis| Course {
                position: seen.centre[axis],
                speed: 0.0,
                position_variance: (CENTRE_ERROR[axis] * seen.sides[axis]).powi(2) * seen.doubt,
                covariance: 0.0,
                speed_variance: FIRST_SPEED.powi(2) * area,
            }),
            log_sides: seen.log_sides,
            side_variances: SIDE_ERROR.map(|error| error * error * seen.doubt),
            sides: seen.sides,
        }
    }

    /// Moves on by `step` seconds.
    pub fn predict(&mut self, step: f32) {
        // What stands still is found in the same place however long nobody looked.
        let is_still = self.courses.iter().all(|it| it.speed.powi(2) < 4.0 * it.speed_variance);
        let step = if is_still { step.min(0.5) } else { step };
        let area = self.sides[0] * self.sides[1];
        let [stray, turn] = [CENTRE_DRIFT, SPEED_DRIFT].map(|drift| drift.powi(2) * area);
        for (axis, drift) in SIDE_DRIFT.into_iter().enumerate() {
            self.courses[axis].predict(step, stray, turn);
            self.side_variances[axis] += drift.powi(2) * step;
        }
    }

    pub fn movement(&self, step: f32) -> Movement {
        let from = self.courses.map(|course| course.position);
        Movement { from, to: self.courses.map(|it| it.position + it.speed * step), scale: 1.0 }
    }

    /// Follows a movement of the whole picture.
    pub fn shift(&mut self, by: [f32; 2]) {
        for (course, by) in self.courses.iter_mut().zip(by) {
            course.position += by;
        }
    }

    pub fn correct(&mut self, seen: &Measurement) {
        for (axis, side_error) in SIDE_ERROR.into_iter().enumerate() {
            let noise = self.centre_noise(axis) * seen.doubt;
            self.courses[axis].correct(seen.centre[axis], noise);
            let variance = &mut self.side_variances[axis];
            let gain = *variance / (*variance + side_error.powi(2) * seen.doubt);
            self.log_sides[axis] += gain * (seen.log_sides[axis] - self.log_sides[axis]);
            *variance *= 1.0 - gain;
        }
        self.sides = self.log_sides.map(f32::exp);
    }

    /// The estimate as x1, y1, x2, y2.
    pub fn bbox(&self) -> [f32; 4] {
        let [x, y] = self.courses.map(|course| course.position);
        let [across, down] = self.sides.map(|side| side / 2.0);
        [x - across, y - down, x + across, y + down]
    }

    /// Where the next detection should be, if the picture's own position has variance `shake`.
    pub fn forecast(&self, shake: [f32; 2]) -> Forecast {
        let centre_variances = [0, 1].map(|axis| {
            self.courses[axis].position_variance + self.centre_noise(axis) + shake[axis]
        });
        let side_variances =
            [0, 1].map(|axis| self.side_variances[axis] + SIDE_ERROR[axis].powi(2));
        let volume = (0..2)
            .map(|axis| centre_variances[axis] / self.sides[axis].powi(2) * side_variances[axis]);
        Forecast {
            centre: self.courses.map(|course| course.position),
            centre_variances,
            log_sides: self.log_sides,
            side_variances,
            peak: -0.5 * volume.product::<f32>().ln(),
        }
    }

    fn centre_noise(&self, axis: usize) -> f32 {
        (CENTRE_ERROR[axis] * self.sides[axis]).powi(2)
    }
}

/// The distribution of a track's next detection.
pub struct Forecast {
    pub centre: [f32; 2],
    pub centre_variances: [f32; 2],
    log_sides: [f32; 2],
    side_variances: [f32; 2],
    peak: f32,
}

impl Forecast {
    /// A quick test that rules out most pairs.
    pub fn is_near(&self, seen: &Measurement) -> bool {
        (seen.centre[0] - self.centre[0]).powi(2) < 49.0 * self.centre_variances[0]
    }

    /// How far off, across and down, a detection can be and have a log-likelihood over `bar`.
    pub fn reach(&self, bar: f32) -> [f32; 2] {
        let distance = TAIL * (((self.peak - bar) * 2.0 / (TAIL + 4.0)).exp() - 1.0);
        // The addition is for rounding.
        self.centre_variances.map(|variance| ((distance + 0.01) * variance).sqrt())
    }

    /// How far `seen` lies from the forecast, across and down.
    pub fn miss(&self, seen: &Measurement) -> [f32; 2] {
        [0, 1].map(|axis| seen.centre[axis] - self.centre[axis])
    }

    /// The logarithm of the density at `seen`, with lengths in box sides, less a constant.
    pub fn log_likelihood(&self, seen: &Measurement) -> f32 {
        let ([x, y], [across, down]) = (self.miss(seen), self.centre_variances);
        let distance = x * x / across + y * y / down + self.shape_distance(seen);
        self.peak - (TAIL + 4.0) / 2.0 * (1.0 + distance / TAIL).ln()
    }

    /// About the same, had `seen` been exactly where it was expected.
    pub fn log_likelihood_in_place(&self, seen: &Measurement) -> f32 {
        self.peak - self.shape_distance(seen) / 2.0
    }

    fn shape_distance(&self, seen: &Measurement) -> f32 {
        let distance = |axis: usize| {
            (seen.log_sides[axis] - self.log_sides[axis]).powi(2) / self.side_variances[axis]
        };
        distance(0) + distance(1)
    }
}
