pub fn edges<P: Copy>(corners: &[P]) -> impl Iterator<Item = [P; 2]> + Clone {
    (0..corners.len()).map(|at| [corners[at], *corners.get(at + 1).unwrap_or(&corners[0])])
}
