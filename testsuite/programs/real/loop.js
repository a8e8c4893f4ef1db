// A hot loop of calls, objects and arithmetic, which the optimising compiler takes over at once.
class Particle {
  constructor(seed) {
    this.position = seed % 1000;
    this.speed = (seed % 13) - 6;
  }

  move() {
    this.position += this.speed;
    if (this.position < 0 || this.position > 1000) this.speed = -this.speed;
  }
}

function mix(hash, value) {
  return (Math.imul(hash, 31) + value) | 0;
}

const particles = Array.from({ length: 1000 }, (_, i) => new Particle(i * 7919));
const counts = new Map();
let hash = 0;
for (let round = 0; round < Number(process.argv[2]); round++) {
  for (const particle of particles) {
    particle.move();
    hash = mix(hash, particle.position);
  }
  counts.set(hash & 255, (counts.get(hash & 255) ?? 0) + 1);
}
console.log(hash, counts.size);
