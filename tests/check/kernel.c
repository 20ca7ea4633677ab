// An operator's CPU kernel. It launches once its Python has returned, as a kernel in C++ would.
void *PyObject_Call(void *function, void *arguments, void *keywords);
int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void *);

void *planned[3];

void *kernel(void *plan, void *arguments, void *keywords) {
  planned[0] = 0;
  void *result = PyObject_Call(plan, arguments, keywords);
  if (planned[0]) cuLaunchKernel(planned[0], 1, 1, 1, 1, 1, 1, 0, planned[1], planned[2], 0);
  planned[0] = 0;
  return result;
}
