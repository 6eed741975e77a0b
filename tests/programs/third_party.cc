// third_party.cc - parses JSON, some of it bad, with a library that knows nothing of weft.
#include <cstdio>
#include <nlohmann/json.hpp>

int main()
{
	for (const char *text : { R"({"a": [1, 2.5, "x"]})", "[[[1, oops", "[true]" }) {
		try {
			std::puts(nlohmann::json::parse(text).dump().c_str());
		} catch (const std::exception &) {
			std::puts("malformed");
		}
	}
	return 0;
}
