// The runner, on either device, of a method that takes only careful steps.
#pragma once

#ifdef __CUDACC__
constexpr int BLOCKS = 2;

INLINE void run_a_while(Trajectory t, const Slice&) {
  ROLLED for (int step = 0; step < 4; ++step) {
    if (running(t)) careful_step(t);
    __syncwarp();
  }
}
#else
constexpr int PLACES = 1;

// A step takes from 50 nanoseconds to milliseconds, where each is a switch in a large network. So
// the steps between two looks at the time double only while they are quick.
struct Runner {
  i32 steps = 1;

  void work_a_while(const Context& context) {
    const Trajectory t = trajectory_at(context, 0);
    const double began = monotonic_seconds();
    for (i32 work = steps * CAREFUL_WORK; work > 0 && fill(t, work);) take_careful_steps(t, steps, work);
    steps = monotonic_seconds() - began < 1e-4 ? lesser(2 * steps, 256) : 1;
  }

  void rest(const Context&) {}
};
#endif
