/* Rows for the calls that move data, or wait until it can be moved. */
/* clang-format off */

ROW(pread64, 0, BLOCKING, READS(1, 2))
ROW(preadv, 0, BLOCKING, SCATTERS(1, 2))
ROW(preadv2, REPEAT, BLOCKING, SCATTERS(1, 2))
ROW(read, REPEAT, BLOCKING, READS(1, 2))
ROW(readv, REPEAT, BLOCKING, SCATTERS(1, 2))

ROW(pwrite64, 0, SENDING)
ROW(pwritev, 0, BLOCKING)
ROW(pwritev2, REPEAT, BLOCKING)
ROW(write, REPEAT, SENDING)
ROW(writev, REPEAT, BLOCKING)

ROW(copy_file_range, 0, BLOCKING, MAY_WRITE(1, loff_t), MAY_WRITE(3, loff_t))
ROW(sendfile, REPEAT, BLOCKING, MAY_WRITE(2, loff_t))
ROW(splice, REPEAT, BLOCKING, MAY_WRITE(1, loff_t), MAY_WRITE(3, loff_t))
ROW(tee, 0, BLOCKING)
/* Only the descriptor tells whether it reads the buffers or fills them. */
ROW(vmsplice, 0, IN_PLACE, SCATTERS(1, 2))

/* Sockets. */
ROW(bind, 0, QUICK)
ROW(listen, 0, QUICK)
ROW(setsockopt, 0, DEPENDS(ON_SETSOCKOPT_OPTION))
ROW(shutdown, 0, QUICK)
ROW(socket, 0, QUICK)
ROW(accept, REPEAT, BLOCKING, PEER_ADDRESS(1, 2))
ROW(accept4, REPEAT, BLOCKING, PEER_ADDRESS(1, 2))
ROW(connect, REPEAT, BLOCKING)
ROW(getpeername, 0, QUICK, UPDATES_ARRAY(1, char, ADDRESS_LENGTH_AT(2)), UPDATES(2, socklen_t))
ROW(getsockname, 0, QUICK, UPDATES_ARRAY(1, char, ADDRESS_LENGTH_AT(2)), UPDATES(2, socklen_t))
ROW(getsockopt, 0, DEPENDS(ON_GETSOCKOPT_OPTION))
ROW(recvfrom, REPEAT, DEPENDS(ON_RECEIVE_FLAGS))
ROW(recvmmsg, REPEAT, BLOCKING, RECEIVES_MESSAGES(1, 2), MAY_WRITE(4, struct timespec))
ROW(recvmsg, REPEAT, BLOCKING, RECEIVES_MESSAGE(1))
ROW(sendmmsg, REPEAT, BLOCKING, UPDATES_ARRAY(1, struct mmsghdr, INT_ARG(2)))
ROW(sendmsg, REPEAT, BLOCKING)
ROW(sendto, REPEAT, SENDING)
/* It stores the descriptors before it tries to make the sockets. */
ROW(socketpair, 0, QUICK, MAY_WRITE(3, int[2]))

/* Waiting for descriptors. */
ROW(epoll_create1, 0, QUICK)
ROW(epoll_ctl, 0, QUICK)
ROW(eventfd2, 0, QUICK)
ROW(epoll_pwait, SIGNALS | REPEAT, BLOCKING, RETURNS(1, struct epoll_event, INT_ARG(2)))
ROW(epoll_pwait2, SIGNALS | REPEAT, BLOCKING, RETURNS(1, struct epoll_event, INT_ARG(2)))
ROW(ppoll, SIGNALS, BLOCKING, MAY_WRITE_ARRAY(0, struct pollfd, INT_ARG(1)),
    TIME_LEFT(2, struct timespec))
ROW(pselect6, SIGNALS, BLOCKING, DESCRIPTOR_SETS, TIME_LEFT(4, struct timespec))

/* Asynchronous I/O, whose buffers and rings the kernel writes when it likes. The recorder
 * follows those by itself. */
ROW(io_cancel, 0, QUICK, MAY_WRITE(2, struct io_event))
PREDICTED_ROW(io_destroy, MAPS, predict_unknown_extent, BLOCKING)
ROW(io_getevents, REPEAT, BLOCKING, RETURNS(3, struct io_event, LONG_ARG(2)))
ROW(io_pgetevents, SIGNALS, BLOCKING, RETURNS(3, struct io_event, LONG_ARG(2)))
PREDICTED_ROW(io_setup, MAPS, predict_unknown_extent, QUICK, FILLS(1, aio_context_t))
ROW(io_submit, 0, QUICK)
ROW(io_uring_enter, SIGNALS | REPEAT, BLOCKING)
ROW(io_uring_register, 0, UNKNOWN)
ROW(io_uring_setup, 0, UNKNOWN)

/* Message queues and semaphores. */
ROW(mq_notify, 0, QUICK)
ROW(mq_open, 0, QUICK)
ROW(mq_unlink, 0, QUICK)
ROW(msgget, 0, QUICK)
ROW(semget, 0, QUICK)
ROW(mq_getsetattr, 0, QUICK, FILLS(2, struct mq_attr))
ROW(mq_timedreceive, 0, BLOCKING, RETURNS(1, char, LONG_ARG(2)), FILLS(3, unsigned))
ROW(mq_timedsend, 0, BLOCKING)
ROW(msgctl, 0, DEPENDS(ON_MSGCTL_COMMAND))
ROW(msgrcv, 0, BLOCKING, RETURNS_AFTER(1, long, char, LONG_ARG(2)))
ROW(msgsnd, 0, BLOCKING)
ROW(semctl, 0, DEPENDS(ON_SEMCTL_COMMAND))
ROW(semop, REPEAT, BLOCKING)
ROW(semtimedop, REPEAT, BLOCKING)
