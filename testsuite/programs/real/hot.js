// Hot enough for the optimising compiler, which then has to throw its code away.
function add(a, b) {
  return a + b;
}
let sum = 0;
for (let i = 0; i < 3e6; i++) sum = add(sum, i) | 0;
console.log(sum, add("de", "optimised"));
