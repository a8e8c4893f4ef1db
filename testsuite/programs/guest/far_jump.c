int main(void)
{
	__asm__ volatile("sub $128, %%rsp; mov %%cs, %%eax; push %%rax\n"
			 "lea 1f(%%rip), %%rax; push %%rax; lretq\n"
			 "1: add $128, %%rsp"
			 :
			 :
			 : "rax");
	return 0;
}
