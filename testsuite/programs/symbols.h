static inline int clamp(int value)
{
	if (value > 100)
		return 100;
	return value;
}
