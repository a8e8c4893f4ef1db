"""A pool, a queue, and a counter and an array in shared memory."""

import multiprocessing


def square(number):
    return number * number


def count(counter, array, queue, index):
    for _ in range(500):
        with counter.get_lock():
            counter.value += 1
        array[index] += index + 1
    queue.put(index)


if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        print(sum(pool.map(square, range(2000), 50)))
    shared = multiprocessing.Value("l"), multiprocessing.Array("l", 2), multiprocessing.Queue()
    workers = [multiprocessing.Process(target=count, args=(*shared, index)) for index in range(2)]
    for worker in workers:
        worker.start()
    print(sorted(shared[2].get() for _ in workers), shared[0].value, shared[1][:])
    for worker in workers:
        worker.join()
