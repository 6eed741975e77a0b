#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"

void json_add_int(cJSON *object, const char *key, int64_t value)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRId64, value);
	cJSON_AddRawToObject(object, key, digits);
}

void json_add_wide(cJSON *object, const char *key, int64_t value)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRId64, value);
	cJSON_AddStringToObject(object, key, digits);
}

cJSON *json_new_str(struct str value)
{
	struct buf clean = { 0 };

	text_add_utf8(&clean, value);
	cJSON *item = cJSON_CreateString(buf_text(&clean));
	buf_free(&clean);
	return item;
}

void json_add_str(cJSON *object, const char *key, struct str value)
{
	cJSON_AddItemToObject(object, key, json_new_str(value));
}

cJSON *json_add_row(cJSON *array)
{
	cJSON *row = cJSON_CreateObject();

	cJSON_AddItemToArray(array, row);
	return row;
}

cJSON *json_get(const cJSON *object, const char *key)
{
	return cJSON_GetObjectItemCaseSensitive(object, key);
}

const char *json_get_text(const cJSON *object, const char *key, const char *fallback)
{
	const cJSON *item = json_get(object, key);

	return cJSON_IsString(item) ? item->valuestring : fallback;
}

int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback)
{
	const cJSON *item = json_get(object, key);

	if (cJSON_IsNumber(item))
		return fabs(item->valuedouble) < 0x1p63 ? (int64_t)item->valuedouble : fallback;
	if (!cJSON_IsString(item) && !cJSON_IsRaw(item))
		return fallback;

	char *end;
	errno = 0;
	int64_t value = strtoll(item->valuestring, &end, 10);
	return errno || *end || end == item->valuestring ? fallback : value;
}

bool json_get_bool(const cJSON *object, const char *key)
{
	return cJSON_IsTrue(json_get(object, key));
}

void json_print(const cJSON *document)
{
	char *text = cJSON_Print(document);

	if (text)
		puts(text);
	cJSON_free(text);
}

void json_append_line(struct buf *out, const cJSON *document)
{
	char *text = cJSON_PrintUnformatted(document);

	buf_add(out, text, str_from(text).len);
	buf_add(out, "\n", 1);
	cJSON_free(text);
}
