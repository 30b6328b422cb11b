/* The headers of a server that was built elsewhere may ask for this. */
#include <locale.h>
