// Particles on springs, written from a vector of structs, with no copy.
#include <mpi.h>

#include <ds/tap.hpp>

namespace {

struct Particle {
  int id;
  double mass;
  std::array<double, 3> x, v;
};

void simulate(int rank) {
  constexpr int count = 1000;
  constexpr double dt = 0.125;
  std::vector<Particle> particles;
  for (int i = 1; i <= count; ++i)
    particles.push_back({rank * count + i,
                         1.0 + i % 2,
                         {double(i) / count, 0.25, 0},
                         {0, 0, 0.5}});

  dataservices::Tap tap(MPI_COMM_WORLD);
  dataservices::Stream atoms = tap.open("atoms");
  for (int step = 1; step <= 10; ++step) {
    for (Particle &p : particles)
      for (int d = 0; d < 3; ++d) {
        p.v[d] -= dt * p.x[d] / p.mass;
        p.x[d] += dt * p.v[d];
      }
    atoms.begin(step)
        .put("id", particles, &Particle::id)
        .put("x", particles, &Particle::x)
        .put("v", particles, &Particle::v)
        .putAttr("time", step * dt);
  }
}

} // namespace

int main() {
  int rank = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  simulate(rank);
  MPI_Finalize();
}
