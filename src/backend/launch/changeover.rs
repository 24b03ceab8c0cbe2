//! Lets one back end stand in while another takes minutes to open. To the executor the two are one,
//! and answers stay in order, so nothing after it notices the change.

use std::cell::OnceCell;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, select, unbounded};

use crate::backend::builds::leave_behind;
use crate::backend::{Backend, Builds, Capacity, Crop, Done};
use crate::base::error::{Error, Result};
use crate::base::sync::{catch_panic, join};
use crate::base::tensor::TensorInfo;
use crate::model::ModelSpec;
use crate::model::reduce::{Fetch, Fetched};

/// A back end, and the models as it loaded them.
pub type Opened = (Box<dyn Backend>, Vec<ModelSpec>);

/// Runs `open` on another thread. If that says on its channel that it will be slow, `stand_in` may
/// give a back end for the meantime, with the capacity that the other is going to have.
pub fn open_with_stand_in(
    builds: &Builds,
    open: impl FnOnce(Sender<()>) -> Result<Opened> + Send + 'static,
    stand_in: impl FnOnce() -> Result<(Opened, Capacity)>,
) -> Result<Opened> {
    let ((say_slow, slow), (deliver, arrival)) = (unbounded(), unbounded());
    if builds.is_under_way() {
        let _ = say_slow.send(());
    }
    let says = say_slow.clone();
    let thread = builds.start(move || {
        let opened = catch_panic("opening the back end", || open(says));
        if let Some(Err(error)) = deliver.send(opened).err().map(|unwanted| unwanted.0) {
            log::warn!("{error}");
        }
    })?;
    let changeover = |(backend, specs): Opened, capacity, successor| {
        let (capacity, arrival) =
            (Capacity { builds: builds.clone(), ..capacity }, arrival.clone());
        let (stand_in, successor) = match successor {
            true => (None, Ok(backend).into()),
            false => (Some(backend), OnceCell::new()),
        };
        let both =
            Changeover { capacity, specs: specs.clone(), stand_in, running: 0, arrival, successor };
        Ok((Box::new(both) as _, specs))
    };
    let arrived = select! {
        recv(arrival) -> arrived => arrived,
        recv(slow) -> _ => match stand_in() {
            Ok((opened, capacity)) => {
                log::info!("until the engine is built, cameras run on the CPU and files wait");
                return changeover(opened, capacity, false);
            }
            Err(reason) => {
                log::warn!("nothing runs until the engine is built, as the CPU cannot: {reason}");
                arrival.recv()
            }
        },
    };
    // Until it has ended, it counts as a build.
    join(thread);
    let opened: Opened = arrived.map_err(Error::failure)??;
    let capacity = opened.0.capacity();
    changeover(opened, capacity, true)
}

struct Changeover {
    capacity: Capacity,
    /// Those of the first of the two, by which the outputs of both are read.
    specs: Vec<ModelSpec>,
    stand_in: Option<Box<dyn Backend>>,
    /// The stand-in's jobs, which are all older than its successor's.
    running: usize,
    arrival: Receiver<Result<Opened>>,
    /// It takes over in `room`, so that `submit` goes to the one whose room was given. If it could
    /// not be opened, every job gets the error.
    successor: OnceCell<Result<Box<dyn Backend>>>,
}

impl Changeover {
    fn next(&mut self) -> Result<&mut (dyn Backend + 'static)> {
        match self.successor.get_mut() {
            Some(successor) => successor.as_deref_mut().map_err(|error| error.clone()),
            None => self.stand_in.as_deref_mut().ok_or_else(|| Error::failure("no back end")),
        }
    }
}

impl Backend for Changeover {
    fn capacity(&self) -> Capacity {
        self.capacity.clone()
    }

    fn room(&self) -> usize {
        if let Some(arrived) =
            self.successor.get().is_none().then(|| self.arrival.try_recv().ok()).flatten()
        {
            let successor = arrived.and_then(|opened| read_as(&self.specs, opened));
            if self.successor.get_or_init(|| successor).is_ok() {
                log::info!("the engine has taken over from the CPU");
            }
        }
        match self.successor.get() {
            Some(successor) => successor.as_ref().map_or(1, |backend| backend.room()),
            None => self.stand_in.as_ref().map_or(1, |backend| backend.room()),
        }
    }

    fn submit(&mut self, crops: Vec<Crop>) -> Result<()> {
        self.next()?.submit(crops)?;
        self.running += usize::from(self.successor.get().is_none());
        Ok(())
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        if let Some(stand_in) = self.stand_in.as_mut().filter(|_| self.running > 0) {
            let polled = stand_in.poll(wait);
            self.running -= usize::from(!matches!(polled, Ok(None)));
            return polled;
        } else if self.successor.get().is_some() {
            self.stand_in = None;
        }
        self.next()?.poll(wait)
    }
}

impl Drop for Changeover {
    fn drop(&mut self) {
        if self.successor.get().is_none() {
            leave_behind();
        }
    }
}

/// Has a back end give its outputs in the order of `wanted`, as each lists them in its own.
pub fn read_as(wanted: &[ModelSpec], (backend, specs): Opened) -> Result<Box<dyn Backend>> {
    let places = |(wanted, own): (&ModelSpec, &ModelSpec)| {
        let find = |(TensorInfo { name, .. }, fetch): &(_, Fetch)| {
            own.outputs.iter().position(|it| it.0.name == *name && it.1 == *fetch).ok_or_else(|| {
                Error::failure(format!(
                    "model {}: its engine's output {name} is not as the CPU's; start again, with the \
                     engine that is now in the cache",
                    own.name
                ))
            })
        };
        wanted.outputs.iter().map(find).collect()
    };
    let places: Vec<Vec<usize>> = wanted.iter().zip(&specs).map(places).collect::<Result<_>>()?;
    let is_same = places.iter().all(|places| places.iter().copied().eq(0..places.len()));
    Ok(if is_same { backend } else { Box::new(Reordered { backend, places }) })
}

struct Reordered {
    backend: Box<dyn Backend>,
    /// For each model, where the back end has each output.
    places: Vec<Vec<usize>>,
}

impl Backend for Reordered {
    fn capacity(&self) -> Capacity {
        self.backend.capacity()
    }

    fn room(&self) -> usize {
        self.backend.room()
    }

    fn submit(&mut self, crops: Vec<Crop>) -> Result<()> {
        self.backend.submit(crops)
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        let mut done = self.backend.poll(wait)?;
        for crop in done.iter_mut().flat_map(|done| &mut done.outputs) {
            for (outputs, places) in crop.iter_mut().zip(&self.places) {
                let take =
                    |&at: &usize| std::mem::replace(&mut outputs.fetched[at], Fetched::Skipped);
                outputs.fetched = places.iter().map(take).collect();
            }
        }
        Ok(done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cpu::CpuBackend;
    use crate::backend::{BackendPlan, Deferral, Executor, Request};
    use crate::base::geometry::Size;
    use crate::base::sync::Stop;
    use crate::frame::Image;
    use crate::model::ModelSet;
    use crate::model::onnx::{GraphWriter, proto::FLOAT};

    type Open = fn() -> Result<Opened>;

    /// Its output `echo` is the picture, and `mark` is the picture plus `mark`.
    fn open(mark: f32, order: [&str; 2], batch: usize) -> Result<Opened> {
        let (graph, shape) = (GraphWriter::default(), [-1, 3, 2, 2]);
        let images = graph.input("images", FLOAT, &shape);
        for name in order {
            let added = graph.floats(&[1], &[if name == "mark" { mark } else { 0.0 }]);
            graph.output(name, graph.op("Add", &[images, added]), FLOAT, &shape);
        }
        let (models, _file) = ModelSet::of_bytes(&graph.finish(&[]), Some("raw"));
        let plan = BackendPlan { batch: Some(batch), contexts: Some(2), ..BackendPlan::default() };
        let (backend, specs) = CpuBackend::open(&models, &plan, Default::default())?;
        Ok((Box::new(backend), specs))
    }

    fn stand_in() -> Result<(Opened, Capacity)> {
        let opened = open(10.0, ["echo", "mark"], 1)?;
        let capacity = Capacity { name: "tensorrt", ..opened.0.capacity() };
        Ok((opened, capacity))
    }

    /// What `successor` gives takes over once `built` is raised.
    fn slow(builds: &Builds, built: &Stop, successor: Open) -> Executor<u8> {
        let built = built.clone();
        let open = move |slow: Sender<()>| {
            slow.send(()).unwrap();
            built.wait(Duration::from_secs(300));
            successor()
        };
        Executor::new([open_with_stand_in(builds, open, stand_in).unwrap().0])
    }

    fn request(number: u8) -> Request<u8> {
        let frame = Image::rgb(Size::new(1, 1), 3, &[number; 3]).unwrap().to_frame();
        Request { crop: Crop::of(frame, None), model: 0, tag: number }
    }

    /// The picture that was answered, and the mark of the back end that did.
    fn read(fetched: &[Fetched]) -> (u8, f32) {
        let [Fetched::Whole(echo), Fetched::Whole(mark)] = fetched else { panic!("{fetched:?}") };
        let [echo, mark] = [echo, mark].map(|tensor| tensor.to_f32()[0]);
        ((echo * 255.0).round() as u8, (mark - echo).round())
    }

    #[test]
    fn every_request_is_answered_in_order_across_the_change() {
        let (builds, built) = (Builds::default(), Stop::default());
        let mut executor = slow(&builds, &built, || open(20.0, ["mark", "echo"], 4));
        (0..40).for_each(|number| executor.push(request(number)));
        let mut answers = Vec::new();
        while !executor.is_idle() {
            let job = executor.poll(Duration::from_secs(1));
            for answer in job.into_iter().flat_map(|job| job.answers) {
                answers.push((answer.tag, read(&answer.outputs.unwrap()[0].fetched)));
            }
            if answers.len() == 9 && !built.is_raised() {
                // Two jobs are on the stand-in as it happens.
                executor.submit();
                assert!(builds.is_under_way());
                built.raise();
                builds.wait(&Stop::default());
            }
        }
        let expected =
            (0..40).map(|number| (number, (number, if number < 11 { 10.0 } else { 20.0 })));
        assert_eq!(answers, Vec::from_iter(expected));
    }

    #[test]
    fn deferred_requests_wait_for_the_engine_or_a_stop_while_the_others_pass_them() {
        for (stops, deferred_mark) in [(false, 20.0), (true, 10.0)] {
            let (builds, built, stop) = (Builds::default(), Stop::default(), Stop::default());
            let applies_to = |number: &u8| number % 2 == 1;
            let mut executor = slow(&builds, &built, || open(20.0, ["echo", "mark"], 4))
                .deferring(Deferral { builds: builds.clone(), applies_to, stop: stop.clone() });
            (0..40).for_each(|number| executor.push(request(number)));
            let mut answers = Vec::new();
            while !executor.is_idle() {
                let job = executor.poll(Duration::from_secs(1));
                let outputs = job.into_iter().flat_map(|job| job.answers).map(|it| it.outputs);
                answers.extend(outputs.map(|outputs| read(&outputs.unwrap()[0].fetched)));
                if answers.len() == 20 && !built.is_raised() && !stop.is_raised() {
                    assert!(!executor.submit() && executor.waiting() == 20);
                    if stops { stop.raise() } else { built.raise() }
                }
            }
            built.raise();
            let passed = (0..40).step_by(2).map(|number| (number, 10.0));
            let deferred = (1..40).step_by(2).map(|number| (number, deferred_mark));
            assert_eq!(answers, Vec::from_iter(passed.chain(deferred)));
        }
    }

    #[test]
    fn a_failed_build_fails_the_requests_after_it() {
        let failures: [(Open, &str); 3] = [
            (|| Err(Error::failure("out of memory")), "out of memory"),
            (|| panic!("a fault"), "a fault"),
            (|| open(20.0, ["echo", "other"], 1), "output mark is not as the CPU's"),
        ];
        for (successor, words) in failures {
            let (builds, built) = (Builds::default(), Stop::default());
            let mut executor = slow(&builds, &built, successor);
            assert_eq!(read(&executor.answer(request(7)).unwrap()[0].fetched), (7, 10.0));
            built.raise();
            builds.wait(&Stop::default());
            let error = executor.answer(request(8)).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn a_cached_engine_needs_no_stand_in_and_a_build_is_waited_for_without_one() {
        let successor = || open(20.0, ["echo", "mark"], 1);
        let builds = Builds::default();
        let cached = open_with_stand_in(&builds, move |_| successor(), || panic!("opened"));
        let built = move |slow: Sender<()>| slow.send(()).map_err(Error::failure).and(successor());
        let refused = || Err(Error::failure("no runtime"));
        for opened in [cached, open_with_stand_in(&builds, built, refused)] {
            let outputs = Executor::new([opened.unwrap().0]).answer(request(7)).unwrap();
            assert_eq!(read(&outputs[0].fetched), (7, 20.0));
        }
    }
}
