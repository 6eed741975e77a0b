#include "cli/watch/screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

/* The other screen, no cursor and no wrapping; and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

static struct termios saved;
static volatile sig_atomic_t is_open, needs_redraw;

bool screen_is_there(void)
{
	const char *kind = getenv("TERM");

	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && kind && strcmp(kind, "dumb") != 0;
}

static void enter(void)
{
	tcgetattr(STDIN_FILENO, &saved);

	struct termios raw = saved;
	raw.c_lflag &= ~(ICANON | ECHO);
	raw.c_cc[VMIN] = 1;
	raw.c_cc[VTIME] = 0;
	is_open = true;
	tcsetattr(STDIN_FILENO, TCSANOW, &raw);
	(void)!write(STDOUT_FILENO, ENTER, sizeof(ENTER) - 1);
}

void screen_close(void)
{
	if (!is_open)
		return;
	(void)!write(STDOUT_FILENO, LEAVE, sizeof(LEAVE) - 1);
	tcsetattr(STDIN_FILENO, TCSANOW, &saved);
	is_open = false;
}

static void handle(int number, void (*handler)(int))
{
	sigaction(number,
		  &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER },
		  NULL);
}

/* Only SIGTSTP comes back from raise(), once the program is continued. */
static void on_signal(int number)
{
	int saved_errno = errno;
	bool was_open = is_open;

	if (number != SIGWINCH) {
		screen_close();
		handle(number, SIG_DFL);
		raise(number);
		handle(number, on_signal);
		if (was_open)
			enter();
	}
	needs_redraw = true;
	errno = saved_errno;
}

void screen_open(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH };

	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		handle(numbers[i], on_signal);
	enter();
}

struct screen_size screen_size(void)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return (struct screen_size){ size.ws_row ? size.ws_row : 24,
				     size.ws_col ? size.ws_col : 80 };
}

/* How many bytes its first `columns` characters take. The terminal drops what wide ones push out.
 */
static size_t clip(struct str line, int columns)
{
	size_t len = 0;

	while (len < line.len && columns-- > 0)
		len += MAX(1, text_char_len((struct str){ line.text + len, line.len - len }));
	return len;
}

void screen_draw(struct str lines)
{
	struct screen_size size = screen_size();
	struct buf out = { 0 };

	for (int row = 1; row <= size.rows; row++) {
		const char *end = lines.len ? memchr(lines.text, '\n', lines.len) : NULL;
		size_t len = end ? (size_t)(end - lines.text) : 0;

		buf_printf(&out, "\033[%dH\033[2K", row);
		buf_add(&out, lines.text, clip((struct str){ lines.text, len }, size.columns));
		if (end)
			lines = (struct str){ end + 1, lines.len - len - 1 };
	}
	file_write(STDOUT_FILENO, out.data, out.len);
	buf_free(&out);
}

static int read_key(void)
{
	static const int arrows[] = { SCREEN_UP, SCREEN_DOWN, SCREEN_RIGHT, SCREEN_LEFT };
	unsigned char bytes[2] = { 0 };

	if (read(STDIN_FILENO, bytes, 1) != 1)
		return SCREEN_HANGUP;
	if (bytes[0] != '\033')
		return bytes[0];
	if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 20) == 1 &&
	    read(STDIN_FILENO, bytes, 2) == 2 && bytes[1] >= 'A' && bytes[1] <= 'D')
		return arrows[bytes[1] - 'A'];
	return SCREEN_REDRAW;
}

int screen_wait(int64_t until_ns)
{
	int64_t left_ns = MAX(0, until_ns - units_now_ns(CLOCK_MONOTONIC));
	int r = needs_redraw
			? -1
			: ppoll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1,
				&(struct timespec){ left_ns / NS_PER_S, left_ns % NS_PER_S }, NULL);

	needs_redraw = false;
	return r < 0 ? SCREEN_REDRAW : r ? read_key() : SCREEN_TIMEOUT;
}
